"""Wu, Cai and Meng: audio, video and AVCM experts, fused by a fixed or an estimated weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkprint.baselines.sigma_pi import compute_windowed_sigma_pi
from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors, add_prefix, select_prefix
from talkprint.experts.gmm_hmm import AUDIO_HMM, UNIT_COUNT, VIDEO_HMM, GmmHmmExpert
from talkprint.features import ClipFeatures, Stream
from talkprint.features.audio.extractor import (
    MFCC_ENERGY_BANDS,
    MFCC_ENERGY_FRAMING,
    compute_band_weights,
    compute_mfcc_energy,
)
from talkprint.features.audio.spectra import FilterBank, build_dct_basis, compute_log_energy
from talkprint.media import SAMPLE_RATE, Sound
from talkprint.models.acoustic_model import HmmConfig
from talkprint.models.graphs import Topology
from talkprint.models.regression import fit_svr, predict_svr
from talkprint.scoring.fusion import ComparisonScores, FusedScores, Fusion, Trial
from talkprint.scoring.linear import (
    CALIBRATION,
    NEUTRAL_CALIBRATION,
    calibrate_weighted_sum,
    fit_expert_calibrations,
    fit_logistic_calibration,
)

WEIGHT_GRID = np.linspace(0, 1, 51)
EXPERT_NAMES = "voice", "avcm", "lips"
AUGMENTATION_SNRS_DB = 20, 10, 0, -10
MIN_ADAPTATION_TRIALS = 8  # at each SNR

# Stored keys.
_FIXED_WEIGHT, _TARGET_WEIGHTS, _SVR = "weight", "targets", "svr"


class WuNoiseTrainedExpert(GmmHmmExpert):
    """Also summarizes each enrollment clip in white noise, to learn the weight at each SNR."""

    def extract_augmented_features(
        self, state: Tensors, features: ClipFeatures
    ) -> dict[float, ExpertFeatures]:
        if "speech" not in features.streams:  # precomputed cepstra cannot be inverted
            return {}
        return {
            snr_db: self.extract_features(state, add_white_noise(features, snr_db), enrolling=False)
            for snr_db in AUGMENTATION_SNRS_DB
        }


class WuAudioExpert(WuNoiseTrainedExpert):
    """Reports the Sigma-Pi values, from which the fusion estimates its weight."""

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        clip = super().extract_features(state, features, enrolling=enrolling)
        sigma_pi = compute_windowed_sigma_pi(features.streams["mfcc_energy"])
        return replace(clip, window_quality=sigma_pi)


@dataclass(frozen=True)
class MultiLevelFusion(Fusion):
    """Eq. 1: with weight w, the audio and the AVCM count w / 2 each, and the video 1 - w."""

    estimates_weight: bool

    def train_background(self, trials: Sequence[Trial]) -> Tensors:
        state, complete = fit_expert_calibrations(trials), _select_complete_trials(trials)
        if not complete:
            return state | {
                _FIXED_WEIGHT: np.array(0.5),
                CALIBRATION: np.array(NEUTRAL_CALIBRATION),
            }
        target_weights = {
            snr_db: find_best_weight([trial for trial in complete if trial.snr_db == snr_db])
            for snr_db in sorted({trial.snr_db for trial in complete})
        }
        state[_FIXED_WEIGHT] = np.array(find_best_weight(complete))
        state[_TARGET_WEIGHTS] = np.array(list(target_weights.items())).T
        if self.estimates_weight:
            inputs = [trial.comparisons["voice"].window_quality for trial in complete]
            outputs = np.repeat([target_weights[t.snr_db] for t in complete], [*map(len, inputs)])
            state |= add_prefix(_SVR, fit_svr(np.concatenate(inputs), outputs))
        sums = np.concatenate(
            [_sum_scores(t.comparisons, _estimate_weights(state, t.comparisons)) for t in complete]
        )
        is_valid, targets = ~np.isnan(sums), np.concatenate([t.targets for t in complete])
        return state | {CALIBRATION: fit_logistic_calibration(sums[is_valid], targets[is_valid])}

    def fit_adaptation(self, state: Tensors, run_trials: Callable[[], Sequence[Trial]]) -> Tensors:
        trials = run_trials()
        clean = [t for t in _select_complete_trials(trials) if t.snr_db == np.inf]
        trial_count = sum(len(trial.targets) > 1 for trial in clean)
        return self.train_background(trials) if trial_count >= MIN_ADAPTATION_TRIALS else {}

    def fuse_scores(
        self, state: Tensors, comparisons: Mapping[str, ComparisonScores]
    ) -> FusedScores:
        weights = _estimate_weights(state, comparisons)
        is_complete = comparisons.keys() >= set(EXPERT_NAMES)
        weighted_sum = _sum_scores(comparisons, weights) if is_complete else np.array(np.nan)
        scores = {name: comparison.scores for name, comparison in comparisons.items()}
        return calibrate_weighted_sum(state, scores, weights, weighted_sum)


def find_best_weight(trials: Sequence[Trial]) -> float:
    """Return the w with the most rank-1 hits, breaking ties by the target's mean margin."""
    margins = []
    for trial in trials:
        audio, avcm, video = (trial.comparisons[name].scores for name in EXPERT_NAMES)
        fused = np.outer(WEIGHT_GRID, (audio + avcm) / 2) + np.outer(1 - WEIGHT_GRID, video)
        non_targets = fused[:, ~trial.targets & ~np.isnan(fused[0])]
        if non_targets.size:
            margin = fused[:, trial.targets][:, 0] - non_targets.max(axis=1)
            margins.append(margin / (np.nanstd(fused, axis=1) + 1e-9))  # independent of the scale
    if not margins:
        return 0.5
    hit_counts, mean_margins = np.sum(np.greater(margins, 0), axis=0), np.mean(margins, axis=0)
    return float(WEIGHT_GRID[np.lexsort([mean_margins, hit_counts])[-1]])


def add_white_noise(features: ClipFeatures, snr_db: float) -> ClipFeatures:
    """Add noise to the `mfcc_energy` stream, by inverting its cepstra to band energies."""
    stream = features.streams["mfcc_energy"]
    envelope = stream.values[:, :13] @ build_dct_basis(14, MFCC_ENERGY_BANDS.count)[1:]
    speech = np.exp(envelope + (stream.values[:, 13] - compute_log_energy(envelope))[:, None])
    filter_bank = FilterBank(*MFCC_ENERGY_FRAMING, {"noise": MFCC_ENERGY_BANDS})
    sample_count, rng = (
        round((stream.seconds + 1) * SAMPLE_RATE),
        np.random.default_rng(len(stream)),
    )
    filter_bank.add(Sound(0, rng.standard_normal(sample_count, np.float32)))
    noise = np.exp(filter_bank.finish()["noise"].values[: len(stream)])
    band_weights = compute_band_weights(MFCC_ENERGY_BANDS)
    gain = (speech @ band_weights).mean() / (noise @ band_weights).mean() * 10 ** (-snr_db / 10)
    noisy = Stream(stream.times, compute_mfcc_energy(np.log(speech + gain * noise)))
    return replace(features, streams={**features.streams, "mfcc_energy": noisy})


def _select_complete_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials in which all three experts scored the target."""
    return [
        trial
        for trial in trials
        if trial.targets.any()
        and trial.comparisons.keys() >= set(EXPERT_NAMES)
        and all(np.isfinite(trial.comparisons[n].scores[trial.targets]).all() for n in EXPERT_NAMES)
    ]


def _estimate_weights(state: Tensors, comparisons: Mapping[str, ComparisonScores]) -> Tensors:
    """Return each expert's weight in each window (W,), or for the whole clip (1,)."""
    weight = state[_FIXED_WEIGHT].reshape(1)
    if (svr := select_prefix(_SVR, state)) and "voice" in comparisons:
        weight = predict_svr(svr, comparisons["voice"].window_quality).clip(0, 1)
    return {"voice": weight / 2, "avcm": weight / 2, "lips": 1 - weight}


def _sum_scores(comparisons: Mapping[str, ComparisonScores], weights: Tensors) -> np.ndarray:
    """Return (P,): the sum over experts and windows of the weighted path scores."""
    total = np.zeros(1)
    for name, weight in weights.items():
        window_scores = comparisons[name].window_scores
        total = total + weight.take(np.arange(len(window_scores)), mode="clip") @ window_scores
    return total


_AVCM = HmmConfig(Topology((5, 3), streams=2), 3, UNIT_COUNT // 2)

EXPERTS = {
    "voice": WuAudioExpert("wu-voice-hmm", ("mfcc_energy",), AUDIO_HMM),
    "lips": GmmHmmExpert("wu-lips-hmm", ("lip_geometry",), VIDEO_HMM),
    "avcm": WuNoiseTrainedExpert("wu-avcm", ("mfcc_energy", "lip_geometry"), _AVCM),
}
