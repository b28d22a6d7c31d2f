"""Calibration and fusion, on simulated scores whose distributions are known."""

import numpy as np
import pytest

from talkprint.baselines.wark import compute_standard_error_weights
from talkprint.recognition import DecisionConfig
from talkprint.recognition.decision import compute_llr_threshold
from talkprint.scoring.calibration import LabeledScores, compute_llr, fit_calibration
from talkprint.scoring.fusion import ComparisonScores, Trial
from talkprint.scoring.reliability import ReliabilityFusion, discount_competitors

FUSION = ReliabilityFusion()


def simulate_trials(rng, trial_count, person_count, qualities=None):
    """Two experts on their own scales, whose d' is four times a quality that they report."""
    for index in range(trial_count):
        targets, comparisons = np.arange(person_count) == 0, {}
        for column, (name, scale) in enumerate((("voice", 0.03), ("lips", 7))):
            quality = qualities[column] if qualities else rng.random()
            scores = scale * (rng.normal(size=person_count) + 4 * quality * targets + 5)
            comparisons[name] = ComparisonScores(
                scores[None], np.full((person_count, 1), quality), np.full(person_count, 0.01)
            )
        yield Trial(comparisons, targets, speaker=str(index))


@pytest.fixture(scope="module")
def state():
    return FUSION.train_background(list(simulate_trials(np.random.default_rng(0), 1500, 20)))


def test_expert_without_separation_has_no_weight(state):
    (trial,) = simulate_trials(np.random.default_rng(1), 1, 20, (0.02, 1))
    experts = FUSION.fuse_scores(state, trial.comparisons).experts
    assert experts["voice"].weight.max() < 0.1
    assert np.abs(experts["voice"].llr).max() < 1
    assert experts["lips"].quality[0] * 4.5 == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize("false_match_rate", [0.01, 0.001])
@pytest.mark.parametrize("qualities", [(1, 1), (0, 0.75), (0.5, 0.5), (0.3, 0.3), (0, 0)])
def test_threshold_bounds_false_match_rate_for_any_evidence(state, qualities, false_match_rate):
    (trial,) = simulate_trials(np.random.default_rng(2), 1, 200_000, qualities)
    llrs = FUSION.fuse_scores(state, trial.comparisons).pairwise_llr[1:]
    threshold = compute_llr_threshold(false_match_rate, DecisionConfig())
    assert np.mean(llrs >= threshold) <= 1.3 * false_match_rate


def test_competitor_discount_equals_naive_formula():
    llrs = np.random.default_rng(3).uniform(-9, 35, 12)
    expected = [x - np.log1p(0.01 * np.exp(np.delete(llrs, i)).sum()) for i, x in enumerate(llrs)]
    assert discount_competitors(llrs, 0.01) == pytest.approx(expected)
    assert discount_competitors(llrs[:1], 0.01) == llrs[0]


def test_failure_rate_bounds_negative_llr():
    llrs = compute_llr(np.full(3, -50.0), np.full(3, 4.5), np.array([0.01, 0.25, 1]))
    assert llrs == pytest.approx(np.log([0.01, 0.25, 1]))


def test_calibration_covers_hardest_corpus():
    rng, targets, corpora = np.random.default_rng(4), np.arange(20_000) < 500, []
    for offset in 0, 0, 0, 1:  # no quality measure reveals the offset
        scores = rng.normal(offset, 1, len(targets)) + 5 * targets
        corpora.append(LabeledScores(scores, rng.random((len(targets), 1)), targets, 100))
    z = fit_calibration(corpora).normalize_scores(corpora[-1].scores, corpora[-1].quality)
    assert 0.0005 < np.mean(z[~targets] > 3.09) <= 0.0011


def test_standard_error_weights_follow_wark():
    rng, targets = np.random.default_rng(3), np.arange(50) < 10
    scores = rng.normal(size=(50, 2)) * [1, 3]
    audio, video = np.sqrt(scores[:10].var(axis=0) / 10 + scores[10:].var(axis=0) / 40)
    expected = [video / (audio + video), audio / (audio + video)]
    assert compute_standard_error_weights(scores, targets) == pytest.approx(expected)
