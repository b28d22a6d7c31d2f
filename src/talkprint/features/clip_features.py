"""All the features of one clip."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from talkprint.core.types import Failures, Modality, QualityMeasures
from talkprint.features.streams import Stream

_STREAM_NAMES = {
    Modality.AUDIO: (
        "mel",
        "fine_mel",
        "linear",
        "speech",
        "noise",
        "mfcc_cmn",
        "mfcc_energy",
        "waveform",
    ),
    Modality.VIDEO: (
        "lip_contour",
        "lip_quality",
        "lip_opening",
        "lip_geometry",
        "lip_color_profiles",
        "mouth",
        "mouth_frames",
        "face_crops",
        "face_quality",
    ),
}
STREAM_MODALITIES = {name: modality for modality, names in _STREAM_NAMES.items() for name in names}


@dataclass(frozen=True, eq=False)
class ClipFeatures:
    """The streams of a clip's audio and of its active speaker's face. See docs/methods.md."""

    name: str
    duration: float
    streams: Mapping[str, Stream]
    quality: QualityMeasures = field(default_factory=QualityMeasures)
    failures: Failures = field(default_factory=dict)
    """Why a modality has no streams."""
    words: tuple[str, ...] = ()
    """The transcript or prompt, if known."""

    def crop(self, start: float, end: float) -> Self:
        """Return the frames from `start` to `end` seconds, with their times and no words."""
        streams = {name: stream.crop(start, end) for name, stream in self.streams.items()}
        return replace(self, duration=end - start, streams=streams, words=())


def combine_modalities(audio: ClipFeatures, video: ClipFeatures) -> ClipFeatures:
    """Join the features of a clip without video and those of a clip without audio."""
    sources = {Modality.AUDIO: audio, Modality.VIDEO: video}
    return ClipFeatures(
        name=video.name,
        duration=max(audio.duration, video.duration),
        streams={**audio.streams, **video.streams},
        quality=audio.quality.merge(video.quality),
        failures={m: source.failures[m] for m, source in sources.items() if m in source.failures},
    )
