"""The voice expert that uses a pretrained speaker embedder."""

from collections.abc import Mapping, Sequence

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors
from talkprint.experts import channel
from talkprint.experts.embedding import (
    EMBEDDINGS,
    MIN_DISTANCE,
    EmbeddingExpert,
    compute_within_cosine,
)
from talkprint.features import ClipFeatures
from talkprint.features.audio.vad import compute_audibility, get_noise_frames
from talkprint.features.streams import compute_moving_average
from talkprint.inference.protocols import SpeakerEmbedder
from talkprint.models.projections import l2_normalize

MIN_SNR_DB, NOISY_SNR_DB, CLEAN_SNR_DB = -15, 10, 30
MAX_PAUSE_FRAMES = 31  # shorter pauses are kept, as the networks were trained with them
MIN_SAMPLES = 8000  # shorter speech is repeated
HALF_RELIABILITY_SECONDS = 1.0  # of speech, at which half of an embedding's variance is noise
PRIOR_WITHIN_COSINE = 0.9  # between long clips of one session. It counts as one clip

# Stored keys. CONDITIONS holds the SNR in dB and the narrowband measure; format 1 clips lack it.
_CONDITIONS, _WITHIN_SCORE = "conditions", "within_score"
_RELIABILITY, _INVERSE_CLIP_COUNT = "reliability", "inverse_clip_count"
_HAS_CONDITIONS = "has_conditions"


class SpeakerEmbeddingExpert(EmbeddingExpert):
    streams = "waveform", "speech", "mel"
    measure_names = (
        "within_score",
        "inverse_clip_count",
        "probe_reliability",
        "reference_reliability",
        "channel_similarity",
        "reference_narrowband",
        "band_mismatch",
        "probe_noise",
        "reference_noise",
        "shared_noise",
        "reference_clarity",
    )

    def __init__(self, embedder: SpeakerEmbedder) -> None:
        self.embedder, self.model_name = embedder, f"voice-{embedder.fingerprint[:16]}"

    def accepts_features(self, features: ClipFeatures) -> bool:
        return super().accepts_features(features) and bool(_get_speech_mask(features).any())

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        is_kept = compute_moving_average(_get_speech_mask(features), MAX_PAUSE_FRAMES) > 0
        embedding = self.embed_samples(features.streams["waveform"].values[is_kept].ravel())
        snr_db, is_noise = features.quality.snr_db or 0, get_noise_frames(features)
        conditions = [
            np.clip(snr_db, MIN_SNR_DB, CLEAN_SNR_DB),
            channel.measure_narrowband(features),
        ]
        tensors: Tensors = {
            EMBEDDINGS: embedding[None].astype(np.float16),
            _CONDITIONS: np.array(conditions, np.float32),
        }
        return ExpertFeatures(
            tensors | channel.compute_noise_spectrum(features),
            duration=float(features.streams["speech"].values.sum() / 100),
            quality=np.array([np.clip(snr_db, MIN_SNR_DB, NOISY_SNR_DB)], np.float32),
            window_quality=compute_audibility(features, is_noise)[:, None],
        )

    def embed_samples(self, samples: np.ndarray) -> np.ndarray:
        """Return the unit embedding (D,) of 16 kHz speech."""
        repeated = np.resize(samples, max(len(samples), MIN_SAMPLES))
        return l2_normalize(self.embedder.embed_audio(repeated))

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        """Add the clips' mean cosine with each other, which a shared channel or text raises."""
        reference, count = super().create_reference(state, clips), len(clips)
        reliability = np.mean([_compute_reliability(clip) for clip in clips])
        measured = compute_within_cosine(reference, count) if count > 1 else 0
        within = ((count - 1) * measured + PRIOR_WITHIN_COSINE * reliability) / count
        conditions = [clip.tensors[_CONDITIONS] for clip in clips if _CONDITIONS in clip.tensors]
        scalars = {
            _WITHIN_SCORE: -np.log(np.clip(1 - within, MIN_DISTANCE, 1)),
            _RELIABILITY: reliability,
            _INVERSE_CLIP_COUNT: 1 / count,
            _CONDITIONS: np.mean(conditions or [np.zeros(2)], axis=0),
            _HAS_CONDITIONS: bool(conditions),
        }
        reference |= {key: np.array(value, np.float32) for key, value in scalars.items()}
        return reference | channel.average_noise_spectra(clips)

    def measure_trials(
        self, references: Tensors, reference_quality: np.ndarray, probe: ExpertFeatures
    ) -> Mapping[str, np.ndarray | float]:
        # Where one side's conditions are unknown, assume the other's: impostors score highest so.
        has_conditions = references[_HAS_CONDITIONS][:, None] > 0
        stored = np.where(has_conditions, references[_CONDITIONS], [NOISY_SNR_DB, 0])
        probe_conditions = probe.tensors.get(_CONDITIONS, stored)
        snrs_db, bands = np.where(has_conditions, stored, probe_conditions).T
        probe_band = probe_conditions[..., 1]
        probe_noise = (NOISY_SNR_DB - probe.quality[0]) / 10
        reference_noise = (NOISY_SNR_DB - reference_quality[:, 0]) / 10
        return {
            "within_score": references[_WITHIN_SCORE],
            "inverse_clip_count": references[_INVERSE_CLIP_COUNT],
            "probe_reliability": _compute_reliability(probe),
            "reference_reliability": references[_RELIABILITY],
            "channel_similarity": channel.compute_channel_similarity(references, probe),
            "reference_narrowband": bands,  # added noise hides the probe's band limit
            "band_mismatch": np.abs(probe_band - bands),
            "probe_noise": probe_noise,
            "reference_noise": reference_noise,
            "shared_noise": np.minimum(probe_noise, reference_noise),
            # Of the reference only: an impostor could lower the probe's.
            "reference_clarity": np.interp(snrs_db, (NOISY_SNR_DB, CLEAN_SNR_DB), (0, 1)),
        }


def _compute_reliability(clip: ExpertFeatures) -> float:
    return clip.duration / (clip.duration + HALF_RELIABILITY_SECONDS)


def _get_speech_mask(features: ClipFeatures) -> np.ndarray:
    return features.streams["speech"].sample_at(features.streams["waveform"].times)
