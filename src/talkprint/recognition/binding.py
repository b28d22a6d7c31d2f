"""Restricts a probe's evidence to the span of its prompt, and to speech with visible lips."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from talkprint.core.results import PromptWord
from talkprint.core.types import FailureCause, Modality
from talkprint.features import STREAM_MODALITIES, ClipFeatures, Stream
from talkprint.features.audio.extractor import MIN_SPEECH_SECONDS
from talkprint.features.video.active_speaker import MIN_LIP_SECONDS

WORD_MARGIN_SECONDS = 0.15
"""Kept on each side of a word: its boundaries are estimates, and the video may be offset."""
MAX_LIP_DISTANCE_SECONDS = 0.3
"""Audio has lips under it if a frame with tracked lips is this near. It bridges dropouts."""
MAX_OFF_CAMERA_FRACTION = 0.1
"""Up to this fraction of speech without lips is not worth a second extraction."""


def restrict_to_words(features: ClipFeatures, words: Sequence[PromptWord]) -> ClipFeatures:
    """Drop the speech and video outside `words`, which are in order of time."""
    starts = np.array([word.start for word in words]) - WORD_MARGIN_SECONDS
    ends = np.array([word.end for word in words]) + WORD_MARGIN_SECONDS

    def is_inside(times: np.ndarray) -> np.ndarray:
        return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times)

    features = _restrict_modality(features, Modality.AUDIO, is_inside)
    return _restrict_modality(features, Modality.VIDEO, is_inside)


def restrict_to_visible_speech(features: ClipFeatures) -> ClipFeatures | None:
    """Drop the speech without lips under it. Returns None if there is little, or no lip track."""
    speech, lips = features.streams.get("speech"), features.streams.get("lip_contour")
    if not (speech and lips):
        return None
    if (~_has_lips(lips, speech.times[speech.values])).mean() <= MAX_OFF_CAMERA_FRACTION:
        return None
    return _restrict_modality(features, Modality.AUDIO, lambda times: _has_lips(lips, times))


def count_hidden_words(features: ClipFeatures, words: Sequence[PromptWord]) -> int:
    """Return how many `words` have no lips under their midpoint."""
    lips = features.streams.get("lip_contour")
    midpoints = np.array([(word.start + word.end) / 2 for word in words])
    return int(np.count_nonzero(~_has_lips(lips, midpoints))) if lips else len(words)


def _has_lips(lips: Stream, times: np.ndarray) -> np.ndarray:
    return np.abs(lips.times[lips.find_nearest(times)] - times) <= MAX_LIP_DISTANCE_SECONDS


def _restrict_modality(
    features: ClipFeatures, modality: Modality, is_inside: Callable[[np.ndarray], np.ndarray]
) -> ClipFeatures:
    """Keep the frames whose times satisfy `is_inside`, and those of the noise estimate.

    A modality with too few frames left loses its streams and gets a failure cause.
    """
    others = {n: s for n, s in features.streams.items() if STREAM_MODALITIES[n] is not modality}
    streams = {name: stream for name, stream in features.streams.items() if name not in others}
    noise, speech, lips = (streams.get(name) for name in ("noise", "speech", "lip_contour"))
    for name, stream in streams.items():
        is_kept = is_inside(stream.times)
        if noise and speech and name != "waveform":
            is_kept |= noise.sample_at(stream.times) & ~speech.sample_at(stream.times)
        streams[name] = stream[is_kept]
    streams = {name: stream for name, stream in streams.items() if stream}
    quality, cause = features.quality, None
    if speech:
        seconds = speech.seconds * float(np.mean(speech.values & is_inside(speech.times)))
        quality = replace(quality, speech_seconds=seconds)
        cause = FailureCause.NO_SPEECH if seconds < MIN_SPEECH_SECONDS else None
    if lips:
        seconds = lips[is_inside(lips.times)].seconds
        quality = replace(quality, lip_seconds=seconds)
        cause = FailureCause.LIPS_NOT_VISIBLE if seconds < MIN_LIP_SECONDS else None
    if cause:
        failures = {**features.failures, modality: cause}
        return replace(features, streams=others, quality=quality, failures=failures)
    return replace(features, streams=others | streams, quality=quality)
