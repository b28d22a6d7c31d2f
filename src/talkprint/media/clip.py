"""The types by which callers specify a clip."""

import math
import os
from dataclasses import dataclass, field
from numbers import Real
from typing import BinaryIO

import numpy as np

from talkprint.media import limits
from talkprint.media.archive import load_utterance
from talkprint.media.errors import MediaError, MediaErrorCause


@dataclass(frozen=True, kw_only=True, eq=False)
class Clip:
    """A recording in arrays: audio, video frames or both, starting at the same time.

    audio: (samples,) or (samples, channels); floats with full scale 1, or integer PCM.
    frames: (count, height, width, 3) RGB or (count, height, width) grayscale; uint8.
    Raises ClipError if an array or its rate is invalid or exceeds a limit.
    """

    audio: np.ndarray | None = field(default=None, repr=False)
    sample_rate: int | None = None
    frames: np.ndarray | None = field(default=None, repr=False)
    frame_rate: float | None = None
    name: str = "arrays"

    def __post_init__(self) -> None:
        if self.audio is None and self.frames is None:
            raise MediaError(
                f"{self.name}: the clip is empty. Pass audio, frames or both.",
                MediaErrorCause.EMPTY,
            )
        if self.audio is not None:
            self._check_audio(self._convert_array("audio"), self._parse_rate("sample_rate"))
        if self.frames is not None:
            self._check_frames(self._convert_array("frames"), self._parse_rate("frame_rate"))

    def _convert_array(self, attribute: str) -> np.ndarray:
        try:
            array = np.asarray(getattr(self, attribute))
        except (TypeError, ValueError) as error:
            raise MediaError(
                f"{self.name}: the elements of {attribute} differ in shape. Pass one NumPy array.",
                MediaErrorCause.INVALID_ARRAY,
            ) from error
        object.__setattr__(self, attribute, array)
        return array

    def _parse_rate(self, attribute: str) -> float:
        rate = getattr(self, attribute)
        if not _is_finite(rate) or rate <= 0:
            raise MediaError(
                f"{self.name}: {attribute} must be a positive number of Hz, got {rate!r}.",
                MediaErrorCause.INVALID_RATE,
            )
        return float(rate)

    def _check_audio(self, audio: np.ndarray, sample_rate: float) -> None:
        is_pcm = audio.dtype.kind in "iu" and audio.itemsize <= 4
        if audio.ndim not in (1, 2) or not audio.size or not (is_pcm or audio.dtype.kind == "f"):
            raise MediaError(
                f"{self.name}: audio must be floats or 8- to 32-bit integers of shape (samples,) "
                f"or (samples, channels), got {audio.dtype} of shape {audio.shape}.",
                MediaErrorCause.INVALID_ARRAY,
            )
        limits.check_audio_format(self.name, sample_rate, audio.size // len(audio))
        limits.check_duration(self.name, len(audio) / sample_rate)
        if not is_pcm and not float(np.abs(audio).max()) <= limits.MAX_AMPLITUDE:
            raise MediaError(
                f"{self.name}: audio contains NaN, infinity or a magnitude above "
                f"{limits.MAX_AMPLITUDE:g}. Pass samples from -1 to 1.",
                MediaErrorCause.INVALID_ARRAY,
            )

    def _check_frames(self, frames: np.ndarray, frame_rate: float) -> None:
        if frames.ndim < 3 or not frames.size or not is_image_array(frames[0]):
            raise MediaError(
                f"{self.name}: frames must be uint8 of shape (count, height, width, 3) for RGB or "
                f"(count, height, width) for grayscale, got {frames.dtype} of shape "
                f"{frames.shape}.",
                MediaErrorCause.INVALID_ARRAY,
            )
        limits.check_frame_size(self.name, frames.shape[2], frames.shape[1])
        limits.check_duration(self.name, len(frames) / frame_rate)


@dataclass(frozen=True)
class Excerpt:
    """The part of a file from `start` to `end` seconds. Times read from it start at 0.

    Raises ClipError unless 0 <= start < end and the span is within MAX_DURATION.
    """

    path: str | os.PathLike[str]
    start: float
    end: float
    channel: int | None = None
    """The 0-based audio channel to read. By default the channels are downmixed."""

    def __post_init__(self) -> None:
        if not (_is_finite(self.start) and _is_finite(self.end) and 0 <= self.start < self.end):
            raise MediaError(
                f"{self.path}: start and end must be seconds with 0 <= start < end, "
                f"got start={self.start!r} and end={self.end!r}.",
                MediaErrorCause.INVALID_SPAN,
            )
        limits.check_duration(get_clip_name(self), self.end - self.start)


@dataclass(frozen=True)
class FeatureArrays:
    """One utterance of precomputed features in an .npz archive.

    Its keys are `<prefix>_<kind>`, or `<kind>` if `prefix` is empty.
    """

    path: str | os.PathLike[str]
    prefix: str = ""

    def load(self) -> dict[str, np.ndarray]:
        """Return the utterance's arrays by kind, and the scalars `audio_rate` and `video_rate`.

        mfcc, lips: (frames, dimensions) float32. mouth: (frames, height, width[, 3]) uint8.
        Raises ClipError if the archive is unreadable or an array is invalid.
        """
        return load_utterance(get_clip_name(self), self.path, self.prefix)


type ClipLike = str | os.PathLike[str] | BinaryIO | Clip | Excerpt | FeatureArrays


def get_clip_name(clip: ClipLike) -> str:
    """Return the name of `clip` for messages and results."""
    if isinstance(clip, FeatureArrays):
        return get_clip_name(clip.path) + (f"[{clip.prefix}]" if clip.prefix else "")
    if isinstance(clip, Excerpt):
        channel = "" if clip.channel is None else f", channel {clip.channel}"
        return f"{get_clip_name(clip.path)}[{float(clip.start):g}-{float(clip.end):g} s{channel}]"
    name = clip if isinstance(clip, str | os.PathLike) else getattr(clip, "name", None)
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else "open file"


def is_image_array(pixels: np.ndarray) -> bool:
    """Return whether `pixels` is a non-empty uint8 array of shape (height, width[, 3])."""
    has_image_shape = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,))
    return pixels.dtype == np.uint8 and pixels.size > 0 and has_image_shape


def _is_finite(number: object) -> bool:
    return isinstance(number, Real) and math.isfinite(number)
