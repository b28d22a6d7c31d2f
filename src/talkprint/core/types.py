"""Modalities, acquisition failures, quality measures and time spans."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self


class Modality(StrEnum):
    AUDIO = "audio"
    VIDEO = "video"


class FailureCause(StrEnum):
    """Why a clip has no features of one modality (a failure to acquire)."""

    NO_AUDIO_STREAM = "no_audio_stream"
    SILENT_AUDIO = "silent_audio"
    AUDIO_TOO_SHORT = "audio_too_short"
    NO_SPEECH = "no_speech"
    NO_AUDIO_ARRAY = "no_audio_array"
    NO_VIDEO_STREAM = "no_video_stream"
    NO_FACE = "no_face"
    LIPS_NOT_VISIBLE = "lips_not_visible"
    NO_VIDEO_ARRAY = "no_video_array"

    @property
    def message(self) -> str:
        return _FAILURE_MESSAGES[self]


_FAILURE_MESSAGES = {
    FailureCause.NO_AUDIO_STREAM: "the clip has no audio",
    FailureCause.SILENT_AUDIO: "the audio is silent",
    FailureCause.AUDIO_TOO_SHORT: "the audio is too short",
    FailureCause.NO_SPEECH: "no speech was detected",
    FailureCause.NO_AUDIO_ARRAY: "the clip has no mfcc array",
    FailureCause.NO_VIDEO_STREAM: "the clip has no video",
    FailureCause.NO_FACE: "no face was detected",
    FailureCause.LIPS_NOT_VISIBLE: "the lips are occluded or too briefly visible",
    FailureCause.NO_VIDEO_ARRAY: "the clip has no lips or mouth array",
}

type Failures = Mapping[Modality, FailureCause]


@dataclass(frozen=True, kw_only=True)
class QualityMeasures:
    """The quality of a clip or of a segment. A field is None if it was not measured."""

    speech_seconds: float | None = None
    snr_db: float | None = None
    face_count: int | None = None
    lip_seconds: float | None = None
    lip_quality: float | None = None
    """The lip tracker's mean confidence, from 0 to 1."""
    is_mouth_crop: bool | None = None
    """Whether the video shows a mouth without a face."""
    eye_distance_pixels: float | None = None
    """Between the outer eye corners."""
    other_speaker_share: float | None = None
    """Of the speech, by people other than the main speaker. Set only if it is substantial."""

    def merge(self, other: Self) -> Self:
        """Return a copy with every field that `other` measured taken from `other`."""
        return replace(self, **{k: value for k, value in vars(other).items() if value is not None})


@dataclass(frozen=True, order=True)
class Segment:
    """The time from `start` to `end`, in seconds."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start
