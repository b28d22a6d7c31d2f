"""The decision logic, on given LLRs."""

import numpy as np
import pytest

from talkprint import TalkprintError
from talkprint.core.results import Check, DecisionCause
from talkprint.recognition import DecisionConfig
from talkprint.recognition.decision import decide_identification, decide_verification
from talkprint.scoring.fusion import CalibratedScores, FusedScores

CONFIG = DecisionConfig()
THRESHOLD = 3.090232306**2 / 2  # the normal quantile of 0.1 %


def build_scores(llrs, **expert_llrs):
    llrs, ones = np.atleast_1d(llrs).astype(float), np.ones(np.size(llrs))
    experts = {
        name: CalibratedScores(ones, llr * ones, ones, ones, np.ones(1))
        for name, llr in (expert_llrs or {"voice": llrs}).items()
    }
    return FusedScores(llrs, llrs, experts, (("lips", "face"),))


def decide_claim(scores, *outcomes, false_match_rate=0.001):
    checks = {f"check {index}": Check(outcome) for index, outcome in enumerate(outcomes)}
    decision = decide_verification(scores, 0, checks, false_match_rate, CONFIG)
    return decision.outcome, decision.cause


@pytest.mark.parametrize(
    ("llr", "expected"),
    [
        (THRESHOLD + 1e-6, ("accept", DecisionCause.RECOGNIZED)),
        (THRESHOLD - 1e-6, ("unsure", DecisionCause.WEAK_EVIDENCE)),
        (CONFIG.reject_llr + 1e-6, ("unsure", DecisionCause.WEAK_EVIDENCE)),
        (CONFIG.reject_llr, ("reject", DecisionCause.DIFFERENT_PERSON)),
    ],
)
def test_verification_thresholds(llr, expected):
    assert decide_claim(build_scores(llr), "pass", "skipped") == expected


def test_threshold_follows_false_match_rate():
    assert decide_claim(build_scores(3), false_match_rate=0.01)[0] == "accept"
    assert decide_claim(build_scores(11), false_match_rate=1e-6)[0] == "unsure"


@pytest.mark.parametrize("false_match_rate", [0, 0.5, 1, -0.1, np.nan])
def test_invalid_false_match_rate_is_refused(false_match_rate):
    with pytest.raises(TalkprintError, match="false_match_rate"):
        decide_claim(build_scores(20), false_match_rate=false_match_rate)


@pytest.mark.parametrize(
    ("llr", "outcomes", "expected"),
    [
        (30, ["pass", "fail"], ("reject", DecisionCause.CHECK_OBJECTED)),
        (30, ["unsure", "pass"], ("unsure", DecisionCause.CHECK_OBJECTED)),
        (30, ["unsure", "fail"], ("reject", DecisionCause.CHECK_OBJECTED)),
        (2, ["fail"], ("reject", DecisionCause.WEAK_EVIDENCE)),
        (-9, ["unsure"], ("reject", DecisionCause.DIFFERENT_PERSON)),
    ],
)
def test_check_objection_prevents_accept(llr, outcomes, expected):
    assert decide_claim(build_scores(llr), *outcomes) == expected


def test_nan_never_accepts():
    assert decide_claim(build_scores(0, voice=np.nan))[1] is DecisionCause.NO_COMPARABLE_EVIDENCE
    assert decide_claim(build_scores(np.nan, voice=9))[0] == "unsure"


@pytest.mark.parametrize(
    ("voice", "lips", "face", "vetoes"),
    [
        (9, -4, 12, ()),
        (12, -4, 7, ("lips",)),
        (-4, 12, 12, ("voice",)),
        (12, -4, np.nan, ("lips",)),
    ],
)
def test_only_correlated_expert_overrides_veto(voice, lips, face, vetoes):
    scores = build_scores(8, voice=voice, lips=lips, face=face)
    decision = decide_verification(scores, 0, {}, 0.001, CONFIG)
    assert (decision.outcome, decision.vetoing_experts) == (
        "unsure" if vetoes else "accept",
        vetoes,
    )


@pytest.mark.parametrize(
    ("llrs", "gallery_size", "expected"),
    [
        ([-5, 6, 1], 3, ("match", DecisionCause.RECOGNIZED)),
        ([-5, 6, 1], 100, ("unsure", DecisionCause.WEAK_EVIDENCE)),
        ([12, 10, 1], 3, ("unsure", DecisionCause.AMBIGUOUS_MATCH)),
        ([-4, -5, -9], 3, ("unknown", DecisionCause.DIFFERENT_PERSON)),
        ([-1, -5, -9], 3, ("unsure", DecisionCause.WEAK_EVIDENCE)),
        ([7], 1, ("match", DecisionCause.RECOGNIZED)),
    ],
)
def test_identification_thresholds(llrs, gallery_size, expected):
    decision = decide_identification(build_scores(llrs), gallery_size, 0.001, CONFIG)
    assert (decision.outcome, decision.cause) == expected


def test_identification_follows_false_match_rate():
    outcomes = [decide_identification(build_scores(6), 1, r, CONFIG).outcome for r in (1e-3, 1e-5)]
    assert outcomes == ["match", "unsure"]


@pytest.mark.parametrize(
    ("llrs", "expected"),
    [
        ({"face": 14, "voice": 2.5}, DecisionCause.RECOGNIZED),
        ({"face": 14, "voice": -0.5, "lips": 3}, DecisionCause.RECOGNIZED),
        ({"face": 14, "voice": 0.5, "lips": np.nan}, DecisionCause.FACE_ONLY),
        ({"face": 14}, DecisionCause.FACE_ONLY),
    ],
)
def test_face_alone_identifies_but_does_not_verify(llrs, expected):
    scores = build_scores(14, **llrs)
    assert decide_claim(scores)[1] is expected
    assert decide_identification(scores, 1, 0.001, CONFIG).outcome == "match"
