"""The built-in voice expert: noise-compensated GMM mean supervectors, and long-term cepstra."""

from collections.abc import Sequence

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import (
    Tensors,
    add_prefix,
    select_prefix,
    subsample_uniformly,
    upcast_tensors,
)
from talkprint.experts import channel
from talkprint.experts.base import (
    COMPACT_TEMPLATE_DIMENSION,
    BackgroundSpeaker,
    Expert,
)
from talkprint.features import ClipFeatures
from talkprint.features.audio.spectra import build_dct_basis, compute_cepstra
from talkprint.features.audio.vad import compute_audibility, get_noise_frames
from talkprint.features.streams import append_deltas
from talkprint.models.gmm import DiagonalGmm
from talkprint.models.projections import (
    apply_count_sketch,
    apply_nap,
    compute_log_proximity,
    fit_nap,
    fit_wccn,
    l2_normalize,
    subtract_class_means,
)
from talkprint.models.training import train_gmm
from talkprint.models.vts import compute_vts_statistics

# One UBM for each spectrum. Their errors fall on different clips, so the combination errs less.
CEPSTRUM_COUNTS = {"mel": 24, "fine_mel": 40, "linear": 28}
COMPONENT_COUNT = 128
MAX_TRAINING_FRAMES, MAX_TRAINING_CLIPS = 150_000, 3600
NAP_RANK = 16
COVARIANCE_CEPSTRUM_COUNT = 13
RELEVANCE_FACTOR = 4
FRAME_RATE_HZ = 100
# An unseen room raises impostors' cosines, and a fixed text lowers their distances. A mix of the
# two similarities is robust to either.
LONG_TERM_COSINE_WEIGHT, LONG_TERM_PROXIMITY_WEIGHT = 0.3, 0.4
# The failure rate falls with channel similarity, and with seconds of speech: emotion can dominate a
# short utterance.
CHANNEL_SIMILARITY_RANGE, OTHER_CHANNEL_FAILURE_RATE = (0.1, 0.4), 0.25
DURATION_RANGE_SECONDS, SAME_CHANNEL_FAILURE_RATES = (1.8, 2.8), (0.09, 0.03)
TELEPHONE_Z_MARGIN = 2.0  # training only simulates the band limit, and not a line's codec
# Whitened long-term statistics of this mean square are unlike any in training, such as synthetic.
ATYPICAL_ENERGY_RANGE, ATYPICAL_Z_MARGIN = (0.55, 0.8), 1.5
_NARROWBAND_INDEX = 5  # of the quality measures

# Stored keys.
_FIRST_ORDER, _PRECISION, _LONG_TERM, _SUPERVECTOR = "pull", "precision", "timbre", "offsets"
_MEAN, _NAP, _LONG_TERM_MEAN, _WCCN = "centre", "nuisance", "timbre_centre", "timbre_whitening"


class GmmSupervectorExpert(Expert):
    model_name = "voice-print"
    streams = ("speech", *CEPSTRUM_COUNTS)
    mismatch_measures = slice(_NARROWBAND_INDEX, _NARROWBAND_INDEX + 1)

    def accepts_features(self, features: ClipFeatures) -> bool:
        return super().accepts_features(features) and bool(features.streams["speech"].values.any())

    def train_background(self, speakers: Sequence[BackgroundSpeaker]) -> Tensors:
        clips = [clip for speaker in speakers for clip in speaker.clips]
        frames_per_clip = MAX_TRAINING_FRAMES // len(clips) + 1
        state: Tensors = {}
        for spectrum in CEPSTRUM_COUNTS:
            frames = [
                subsample_uniformly(_compute_speech_frames(clip, spectrum), frames_per_clip)
                for clip in clips
            ]
            ubm = train_gmm(np.concatenate(frames), COMPONENT_COUNT)
            state |= add_prefix(spectrum, ubm.to_tensors())
        classes = [
            [
                self.extract_features(state, clip, enrolling=False)
                for clip in _select_training_clips(speaker, len(speakers))
            ]
            for speaker in speakers
        ]
        supervectors = np.array([_compute_supervector([c]) for group in classes for c in group])
        long_term = [np.array([clip.tensors[_LONG_TERM] for clip in group]) for group in classes]
        mean = supervectors.mean(axis=0)
        # The total variability is dominated by room, sex and accent, which impostors share too.
        nap = fit_nap(supervectors - mean, min(NAP_RANK, len(speakers) // 4))
        wccn = fit_wccn(subtract_class_means(long_term), ridge=0.1 + 20 / len(supervectors))
        return state | {
            _MEAN: mean.astype(np.float16),
            _NAP: nap.astype(np.float16),
            _LONG_TERM_MEAN: np.concatenate(long_term).mean(axis=0),
            _WCCN: wccn.astype(np.float16),
        }

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        is_speech, mel = features.streams["speech"].values, features.streams["mel"].values
        is_noise = get_noise_frames(features)
        statistics = []
        for spectrum in CEPSTRUM_COUNTS:
            basis, frames = _compute_frames(features, spectrum)
            ubm = DiagonalGmm.from_tensors(select_prefix(spectrum, state))
            statistics.append(
                compute_vts_statistics(ubm, basis, frames[is_speech], frames[is_noise])
            )
        # c0 and c1 depend more on the microphone's position than on the speaker.
        first_order = np.concatenate([s.first_order[:, 2:].ravel() for s in statistics])
        precision = np.concatenate([s.precision[:, 2:].ravel() for s in statistics])
        long_term = [s.channel[1:] for s in statistics]
        long_term.append(_compute_log_covariance(mel, is_speech, is_noise))
        duration = is_speech.sum() / FRAME_RATE_HZ
        quality = [
            np.sqrt(precision.mean() * COMPONENT_COUNT / is_speech.sum()),
            np.mean(precision / (precision + RELEVANCE_FACTOR)),
            np.mean([s.mean_log_likelihood for s in statistics]),
            np.clip(features.quality.snr_db or 0, -15, 25),
            np.log(mel[is_noise].std(axis=0).mean() + 0.1),  # non-stationarity of the noise
            channel.measure_narrowband(features),
        ]
        tensors = {
            _FIRST_ORDER: (first_order / duration).astype(np.float16),
            _PRECISION: (precision / duration).astype(np.float16),
            _LONG_TERM: np.concatenate(long_term),
            **channel.compute_noise_spectrum(features),
        }
        audibility = compute_audibility(features, is_noise)[:, None]
        return ExpertFeatures(tensors, float(duration), np.array(quality, np.float32), audibility)

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        supervector, long_term = _compute_embeddings(state, clips)
        reference = {_SUPERVECTOR: supervector.astype(np.float16), _LONG_TERM: long_term}
        return reference | channel.average_noise_spectra(clips)

    def score_probe(self, state: Tensors, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        supervector, long_term = _compute_embeddings(state, [probe])
        supervector = apply_count_sketch(supervector, references[_SUPERVECTOR].shape[1])
        cosine = l2_normalize(references[_LONG_TERM]) @ l2_normalize(long_term)
        proximity = compute_log_proximity(references[_LONG_TERM], long_term)
        scores = references[_SUPERVECTOR] @ supervector + LONG_TERM_COSINE_WEIGHT * cosine
        return (scores + LONG_TERM_PROXIMITY_WEIGHT * proximity)[None]

    def estimate_z_margins(
        self,
        state: Tensors,
        references: Tensors,
        reference_quality: np.ndarray,
        probe: ExpertFeatures,
    ) -> np.ndarray:
        probe_energy = np.mean(_whiten_long_term(state, [probe]) ** 2)
        energies = np.minimum(np.mean(references[_LONG_TERM] ** 2, axis=1), probe_energy)
        return np.maximum(
            np.interp(energies, ATYPICAL_ENERGY_RANGE, (0, ATYPICAL_Z_MARGIN)),
            TELEPHONE_Z_MARGIN * reference_quality[:, _NARROWBAND_INDEX],
        )

    def estimate_failure_rates(self, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        similarity = channel.compute_channel_similarity(references, probe)
        rate = np.interp(probe.duration, DURATION_RANGE_SECONDS, SAME_CHANNEL_FAILURE_RATES)
        return np.interp(similarity, CHANNEL_SIMILARITY_RANGE, (OTHER_CHANNEL_FAILURE_RATE, rate))

    def create_compact_template(self, reference: Tensors) -> Tensors:
        # A supervector is ten times as long as a lip descriptor, so its sketch needs more buckets.
        sketch = apply_count_sketch(reference[_SUPERVECTOR], 2 * COMPACT_TEMPLATE_DIMENSION)
        return dict(sorted((reference | {_SUPERVECTOR: sketch}).items()))


def _select_training_clips(speaker: BackgroundSpeaker, speaker_count: int) -> list[ClipFeatures]:
    """Return the speaker's quota of clips, two thirds of them degraded with an SNR above 0 dB."""
    quota = max(1, MAX_TRAINING_CLIPS // speaker_count // 3)
    degraded = [clip for clip in speaker.degraded_clips if (clip.quality.snr_db or 0) > 0]
    clean = subsample_uniformly(speaker.clips, quota + 1)
    return [*clean, *subsample_uniformly(degraded, 2 * quota)]


def _compute_log_covariance(
    spectrum: np.ndarray, is_speech: np.ndarray, is_noise: np.ndarray
) -> np.ndarray:
    """Return the upper triangle of the matrix logarithm of the denoised cepstra's covariance."""
    noise = spectrum[is_noise].mean(axis=0)
    denoised = noise + np.log(np.maximum(np.exp(spectrum[is_speech] - noise) - 1, 0.3))
    cepstra = compute_cepstra(denoised, COVARIANCE_CEPSTRUM_COUNT)
    cepstra -= cepstra.mean(axis=0)
    variances, axes = np.linalg.eigh(cepstra.T @ cepstra / len(cepstra))
    log_covariance = (axes * np.log(variances + 0.1)) @ axes.T
    return 2.5 * log_covariance[np.triu_indices(COVARIANCE_CEPSTRUM_COUNT)]


def _compute_frames(features: ClipFeatures, spectrum: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the DCT basis (C, bands), and the cepstra with deltas (T, 2C)."""
    log_energies = features.streams[spectrum].values
    basis = build_dct_basis(CEPSTRUM_COUNTS[spectrum], log_energies.shape[1])
    return basis, append_deltas(log_energies @ basis.T)


def _compute_speech_frames(features: ClipFeatures, spectrum: str) -> np.ndarray:
    """Return the speech frames with cepstral mean normalization."""
    frames = _compute_frames(features, spectrum)[1][features.streams["speech"].values]
    static = frames[:, : CEPSTRUM_COUNTS[spectrum]]
    static -= static.mean(axis=0)
    return frames


def _compute_supervector(clips: Sequence[ExpertFeatures]) -> np.ndarray:
    first_order, precision = (
        np.sum([upcast_tensors(clip.tensors)[key] * clip.duration for clip in clips], axis=0)
        for key in (_FIRST_ORDER, _PRECISION)
    )
    return l2_normalize(first_order / (precision + RELEVANCE_FACTOR) ** 0.75)


def _compute_embeddings(
    state: Tensors, clips: Sequence[ExpertFeatures]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit supervector after NAP, and the long-term statistics after WCCN."""
    supervector = apply_nap(_compute_supervector(clips) - state[_MEAN], state[_NAP])
    return l2_normalize(supervector).astype(np.float32), _whiten_long_term(state, clips)


def _whiten_long_term(state: Tensors, clips: Sequence[ExpertFeatures]) -> np.ndarray:
    long_term = np.mean([clip.tensors[_LONG_TERM] for clip in clips], axis=0)
    return ((long_term - state[_LONG_TERM_MEAN]) @ state[_WCCN]).astype(np.float32)
