"""From LLRs and PAD results to a decision. Pure functions, with no message text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal

import numpy as np

from talkprint.core.results import Check, DecisionCause
from talkprint.errors import TalkprintError
from talkprint.recognition.config import DecisionConfig
from talkprint.scoring.fusion import FusedScores


@dataclass(frozen=True)
class Decision[Outcome: str = str]:
    outcome: Outcome
    cause: DecisionCause
    vetoing_experts: tuple[str, ...] = ()
    objections: Mapping[str, Check] = field(default_factory=dict)
    """The checks that failed or are unsure, by name."""
    candidates: tuple[int, ...] = ()
    """For an ambiguous match, the indices of the first two people."""


def validate_false_match_rate(false_match_rate: float) -> None:
    """Raise TalkprintError unless 0 < `false_match_rate` < 0.5."""
    if not 0 < false_match_rate < 0.5:
        raise TalkprintError(
            "false_match_rate must be a fraction between 0 and 0.5, such as 0.001 for 0.1 %, "
            f"got {false_match_rate}."
        )


def compute_llr_threshold(false_match_rate: float, config: DecisionConfig) -> float:
    """Return the LLR that at most `false_match_rate` of impostors reach, whatever they withhold.

    With z from N(0, 1), d' z - d'^2 / 2 never exceeds z^2 / 2, so that value at the rate's quantile
    holds for every d'. Markov's inequality needs only that impostors' ratios have mean 1.
    """
    validate_false_match_rate(false_match_rate)
    if config.has_gaussian_impostors:
        return NormalDist().inv_cdf(false_match_rate) ** 2 / 2
    return -math.log(false_match_rate)


def decide_verification(
    scores: FusedScores,
    index: int,
    checks: Mapping[str, Check],
    false_match_rate: float,
    config: DecisionConfig,
) -> Decision[Literal["accept", "reject", "unsure"]]:
    """Decide the claim of the person at `index`. A failed check rejects, whatever the LLR."""
    threshold = compute_llr_threshold(false_match_rate, config)
    cause, vetoes = _assess_evidence(scores, index, threshold, config)
    if cause is DecisionCause.RECOGNIZED and _depends_on_face(scores, index, config):
        cause = DecisionCause.FACE_ONLY
    objections = {name: check for name, check in checks.items() if check.has_objection}
    if scores.llr[index] <= config.reject_llr:
        return Decision("reject", DecisionCause.DIFFERENT_PERSON, objections=objections)
    if cause is DecisionCause.RECOGNIZED:
        if not objections:
            return Decision("accept", cause)
        cause = DecisionCause.CHECK_OBJECTED
    if any(check.outcome == "fail" for check in objections.values()):
        return Decision("reject", cause, vetoes, objections)
    return Decision("unsure", cause, vetoes, objections)


def decide_identification(
    scores: FusedScores, gallery_size: int, false_match_rate: float, config: DecisionConfig
) -> Decision[Literal["match", "unknown", "unsure"]]:
    """Decide whether the first of `rank_candidates` is the speaker."""
    order = rank_candidates(scores)
    llrs = scores.pairwise_llr[order]
    if np.logaddexp.reduce(llrs) - math.log(gallery_size) <= config.reject_llr:
        return Decision("unknown", DecisionCause.DIFFERENT_PERSON)
    threshold = compute_llr_threshold(
        false_match_rate * min(1, config.max_fpir_ratio / gallery_size), config
    )
    cause, vetoes = _assess_evidence(scores, order[0], threshold, config)
    if cause is not DecisionCause.RECOGNIZED:
        return Decision("unsure", cause, vetoes)
    if len(llrs) > 1 and llrs[0] - llrs[1] < config.min_margin_llr:
        return Decision("unsure", DecisionCause.AMBIGUOUS_MATCH, candidates=tuple(order[:2]))
    return Decision("match", cause)


def rank_candidates(scores: FusedScores) -> list[int]:
    """Return the people's indices, best first."""
    return np.argsort(-scores.pairwise_llr, kind="stable").tolist()


def find_vetoing_experts(
    scores: FusedScores, index: int, config: DecisionConfig
) -> tuple[str, ...]:
    """Return the experts below `veto_llr` that no expert of the same evidence overrides."""
    llrs = {name: expert.llr[index] for name, expert in scores.experts.items()}
    overridden = {
        name
        for group in scores.correlated_groups
        if any(llrs.get(member, 0) >= config.veto_override_llr for member in group)
        for name in group
    }
    return tuple(n for n, llr in llrs.items() if llr < config.veto_llr and n not in overridden)


def _depends_on_face(scores: FusedScores, index: int, config: DecisionConfig) -> bool:
    """Return whether a photograph, with another person's lips and voice, could score like this."""
    llrs = {n: e.llr[index] for n, e in scores.experts.items() if not np.isnan(e.llr[index])}
    others = {name: llr for name, llr in llrs.items() if name not in config.still_image_experts}
    total = 0.0
    for name, llr in others.items():
        group = next((group for group in scores.correlated_groups if name in group), (name,))
        total += llr / len(others.keys() & group)
    return len(others) < len(llrs) and total < config.min_llr_without_face


def _assess_evidence(
    scores: FusedScores, index: int, threshold: float, config: DecisionConfig
) -> tuple[DecisionCause, tuple[str, ...]]:
    if all(np.isnan(expert.llr[index]) for expert in scores.experts.values()):
        return DecisionCause.NO_COMPARABLE_EVIDENCE, ()
    if not scores.llr[index] >= threshold:
        return DecisionCause.WEAK_EVIDENCE, ()
    if vetoes := find_vetoing_experts(scores, index, config):
        return DecisionCause.CONFLICTING_EVIDENCE, vetoes
    return DecisionCause.RECOGNIZED, ()
