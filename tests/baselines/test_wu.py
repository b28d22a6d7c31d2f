import numpy as np
import pytest
from sklearn.svm import NuSVR

from talkprint.baselines.sigma_pi import compute_sigma_pi, compute_windowed_sigma_pi
from talkprint.baselines.wu import EXPERT_NAMES, WEIGHT_GRID, MultiLevelFusion, find_best_weight
from talkprint.features.streams import Stream
from talkprint.models.regression import fit_svr, predict_svr
from talkprint.scoring.fusion import ComparisonScores, Trial

PERSON_COUNT = 8
TARGETS = np.arange(PERSON_COUNT) == 0


@pytest.mark.parametrize(("shift", "channels"), [(0, 1), (1, 2), (-2, 3)])
def test_sigma_pi_is_equation_2(shift, channels):
    p, lag, span = np.random.default_rng(0).normal(1, 1, (40, 6)), 9, 4
    expected = [
        np.mean(
            [
                p[t, f] * p[t + lag : t + lag + span, f + shift : f + shift + channels].mean()
                for t in range(len(p) - lag - span + 1)
            ]
        )
        for f in range(6)
        if 0 <= f + shift <= 6 - channels
    ]
    assert compute_sigma_pi(
        p, lag, span, channel_shift=shift, channel_count=channels
    ) == pytest.approx(expected)


@pytest.mark.parametrize("frames", [2, 30, 59, 300])
def test_sigma_pi_of_constant_is_square_at_any_length(frames):
    stream = Stream(0.011 * np.arange(frames), np.full((frames, 28), 3.0))
    assert compute_windowed_sigma_pi(stream) == pytest.approx(9)


def test_svr_predicts_as_scikit_learn_does():
    rng = np.random.default_rng(1)
    inputs = rng.normal(5, [1, 10, 100], (120, 3))
    training_inputs, targets = inputs[:80], np.tanh(inputs[:80, 0] - 5)
    standard = (inputs - training_inputs.mean(axis=0)) / training_inputs.std(axis=0)
    expected = NuSVR(gamma=0.5 / 3).fit(standard[:80], targets).predict(standard[80:])
    assert predict_svr(fit_svr(training_inputs, targets), inputs[80:]) == pytest.approx(
        expected, abs=5e-3
    )


def simulate_trial(rng, noise, snr=np.inf):
    """`noise` (W,) is the standard deviation of the audio experts' scores, and their quality."""
    comparisons = {}
    for name in EXPERT_NAMES:
        std = np.full(len(noise), 1.2) if name == "lips" else noise
        scores = TARGETS + std[:, None] * rng.normal(size=(len(noise), PERSON_COUNT))
        quality, failure_rates = np.zeros((PERSON_COUNT, 1)), np.zeros(PERSON_COUNT)
        comparisons[name] = ComparisonScores(scores, quality, failure_rates, np.log(noise)[:, None])
    return Trial(comparisons, TARGETS, snr)


def apply_equation_1(trial, w):
    audio, avcm, video = (trial.comparisons[name].scores for name in EXPERT_NAMES)
    return w / 2 * audio + w / 2 * avcm + (1 - w) * video


def test_best_weight_maximizes_rank1_hits():
    rng = np.random.default_rng(2)
    trials = [simulate_trial(rng, np.full(6, 3.0)) for _ in range(60)]

    def count_hits(w):
        return sum(apply_equation_1(trial, w).argmax() == 0 for trial in trials)

    assert (
        count_hits(find_best_weight(trials))
        == max(map(count_hits, WEIGHT_GRID))
        > max(count_hits(0), count_hits(1))
    )


@pytest.fixture(scope="module")
def training_trials():
    rng = np.random.default_rng(3)
    levels = {np.inf: 0.3, 0: 8.0}
    return [
        simulate_trial(rng, np.full(6, noise), snr)
        for snr, noise in levels.items()
        for _ in range(40)
    ]


def test_constant_estimate_equals_equation_1(training_trials):
    fusion = MultiLevelFusion(estimates_weight=True)
    state = fusion.train_background(training_trials) | {
        "line": np.array([1, 0]),
        "svr.intercept": np.array([0.3]),
    }
    state["svr.coefficients"] = 0 * state["svr.coefficients"]
    llr = fusion.fuse_scores(state, training_trials[0].comparisons).llr
    assert llr == pytest.approx(apply_equation_1(training_trials[0], 0.3))


def test_estimated_weight_follows_noise_within_sentence(training_trials):
    rng = np.random.default_rng(4)
    bursts = [simulate_trial(rng, np.repeat([0.3, 8], 3)) for _ in range(100)]

    def count_errors(fusion):
        state = fusion.train_background(training_trials)
        return sum(
            fusion.fuse_scores(state, trial.comparisons).llr.argmax() != 0 for trial in bursts
        )

    assert (
        count_errors(MultiLevelFusion(estimates_weight=True))
        < count_errors(MultiLevelFusion(estimates_weight=False)) / 2
    )
