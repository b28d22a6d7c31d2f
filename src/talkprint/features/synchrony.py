"""Audio-visual synchrony: the LLR that a mouth produces an audio signal.

At each step, the similarities of the mouth and audio embeddings give a posterior over the
audio-visual offset. Its log ratio to the uniform distribution is the step's evidence for that
offset. A mouth that produces the audio favors the same offset at every step; any other does not.
Noise, silence or a frozen mouth flattens the posterior and contributes 0, so none of them raises
the score. The model is the same for every person.
"""

from typing import NamedTuple

import numpy as np

from talkprint.core.tensors import TensorGroups
from talkprint.features.streams import Stream
from talkprint.features.synchrony_inputs import (
    AUDIO_STEP_RATE_HZ,
    STEP_RATE_HZ,
    compute_audio_inputs,
    compute_mouth_inputs,
    pool_band_energies,
    resample_segments,
    smooth_rows,
)
from talkprint.features.synchrony_network import (
    EMBEDDING_DIMENSION,
    load_weights,
    run_audio_encoder,
    run_mouth_encoder,
)

OFFSETS_MS = np.arange(-13, 14) * 1000 // AUDIO_STEP_RATE_HZ
"""The offsets searched, from -260 to 260 ms. Positive means that the audio is late."""

_SIMILARITY_SCALE = 20.0  # near the inverse temperature that contrastive training learns
_WINDOW_SIGMA_STEPS = 1.5
_OUTLIER_PRIOR = 0.12  # that a step is mistracked or occluded; bounds its negative evidence
# Most recordings are within 100 ms. A quarter of the prior is uniform, for the other devices.
_OFFSET_GAUSSIAN = np.exp(-0.5 * ((OFFSETS_MS - 10) / 70) ** 2)
_OFFSET_LOG_PRIOR = np.log(
    0.75 * _OFFSET_GAUSSIAN / _OFFSET_GAUSSIAN.sum() + 0.25 / len(OFFSETS_MS)
)


class SynchronyScore(NamedTuple):
    """The `llr`, the most probable offset, and the `seconds` of mouth with audio."""

    llr: float
    offset_ms: int
    seconds: float


def embed_mouth(mouth_frames: Stream, weights: TensorGroups | None = None) -> Stream:
    """Embed "mouth_frames" (T, 32, 32) of any frame rate: (S, D) at the times k / STEP_RATE_HZ.

    Gaps in `mouth_frames` have no steps. `weights` default to the shipped ones.
    """
    encoder = (weights or load_weights())["mouth"]
    return _concatenate_embeddings(
        [
            Stream(segment.times, run_mouth_encoder(compute_mouth_inputs(segment.values), encoder))
            for segment in resample_segments(mouth_frames, STEP_RATE_HZ)
        ]
    )


def embed_audio(mel: Stream, weights: TensorGroups | None = None) -> Stream:
    """Embed the "mel" stream (T, 40): (A, D) at the times k / AUDIO_STEP_RATE_HZ."""
    encoder = (weights or load_weights())["audio"]
    energies = Stream(mel.times, pool_band_energies(mel.values)) if len(mel) else mel
    return _concatenate_embeddings(
        [
            Stream(segment.times, run_audio_encoder(compute_audio_inputs(segment.values), encoder))
            for segment in resample_segments(energies, AUDIO_STEP_RATE_HZ)
        ]
    )


def score_steps(mouth: Stream, audio: Stream, weights: TensorGroups | None = None) -> Stream:
    """Return each step's LLR for each of OFFSETS_MS, (S, K), which is additive over steps.

    Args:
        mouth: From `embed_mouth`. Its steps that have no audio are left out of the result.
        audio: From `embed_audio`.
        weights: Default to the shipped ones.
    """
    mouth = mouth[np.isin(*(np.rint(s.times * AUDIO_STEP_RATE_HZ) for s in (mouth, audio)))]
    if not len(mouth):
        return Stream(mouth.times, np.zeros((0, len(OFFSETS_MS)), np.float32))
    shifted_audio = audio.sample_at(mouth.times[:, None] + OFFSETS_MS / 1000)
    similarities = np.matvec(shifted_audio, mouth.values)
    likelihoods = np.exp(_SIMILARITY_SCALE * smooth_rows(similarities, _WINDOW_SIGMA_STEPS))
    ratios = likelihoods / likelihoods.mean(axis=1, keepdims=True)
    scale = (weights or load_weights())["calibration"]["scale"]
    return Stream(mouth.times, scale * np.log((1 - _OUTLIER_PRIOR) * ratios + _OUTLIER_PRIOR))


def pool_steps(steps: Stream, weights: TensorGroups | None = None) -> SynchronyScore:
    """Sum any span of `score_steps`, and marginalize over the offset.

    The LLR is against a dub: the same person's mouth and voice from two different utterances.
    A span without evidence has a negative LLR, because real speech nearly always gives some.
    """
    log_joint = steps.values.sum(axis=0, dtype=float) + _OFFSET_LOG_PRIOR
    bias = (weights or load_weights())["calibration"]["bias"]
    llr = float(np.logaddexp.reduce(log_joint) + bias)
    return SynchronyScore(llr, int(OFFSETS_MS[log_joint.argmax()]), len(steps) / STEP_RATE_HZ)


def score_synchrony(mouth_frames: Stream, mel: Stream) -> SynchronyScore:
    """Score the streams "mouth_frames" (T, 32, 32) and "mel" (T, 40) over their common time."""
    return pool_steps(score_steps(embed_mouth(mouth_frames), embed_audio(mel)))


def _concatenate_embeddings(segments: list[Stream]) -> Stream:
    empty = Stream(np.zeros(0), np.zeros((0, EMBEDDING_DIMENSION), np.float32))
    return Stream.concatenate([empty, *segments])
