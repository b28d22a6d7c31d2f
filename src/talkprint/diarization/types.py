"""The results of diarization. Times are seconds from the start of the recording."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

type Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels of the displayed frame."""
type ProgressCallback = Callable[[float, float | None], None]
"""Receives the processed seconds, and the total if it is known. An exception in it cancels."""


@dataclass(frozen=True)
class SpeakerTurn:
    start: float
    end: float
    speaker: str
    name: str | None = None
    face: Box | None = None

    def as_dict(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "end": self.end,
            "speaker": self.speaker,
            "name": self.name,
            "face": self.face and list(self.face),
        }


@dataclass(frozen=True)
class Speaker:
    speaker: str
    seconds: float
    name: str | None = None
    llr: float | None = None
    """Of the best candidate. None with no gallery, or with too little speech to compare."""
    thumbnail: np.ndarray | None = field(default=None, compare=False, repr=False)
    """(112, 112, 3) RGB uint8, or None if the speaker is never seen speaking."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "speaker": self.speaker,
            "name": self.name,
            "llr": self.llr,
            "seconds": self.seconds,
        }


@dataclass(frozen=True)
class Diarization:
    clip: str
    duration: float
    speakers: tuple[Speaker, ...]
    turns: tuple[SpeakerTurn, ...]
    """In order of start. Different speakers' turns may overlap."""

    def replace_speakers(self, speakers: Mapping[str, Speaker]) -> Self:
        """Return a copy in which each label has the label and the name of `speakers[label]`."""
        turns = tuple(
            replace(turn, speaker=speakers[turn.speaker].speaker, name=speakers[turn.speaker].name)
            for turn in self.turns
        )
        return replace(self, speakers=tuple(speakers.values()), turns=turns)

    def as_dict(self) -> dict[str, Any]:
        return {
            "clip": self.clip,
            "duration": self.duration,
            "speakers": [speaker.as_dict() for speaker in self.speakers],
            "turns": [turn.as_dict() for turn in self.turns],
        }


@dataclass(frozen=True, eq=False)
class SpeakerSample:
    """What naming and linking need of one speaker."""

    audio: np.ndarray
    """(samples,) float16 at 16 kHz: their clearest speech, concatenated."""
    face_crops: np.ndarray = field(default_factory=lambda: np.empty((0, 112, 112, 3), np.uint8))
    """(N, 112, 112, 3) RGB uint8, best first. N is 0 if they are never seen speaking."""

    @property
    def thumbnail(self) -> np.ndarray | None:
        return self.face_crops[0] if len(self.face_crops) else None


@dataclass(frozen=True, eq=False)
class RecordingAnalysis:
    """All that needs decoding. It does not depend on a gallery."""

    diarization: Diarization
    samples: Mapping[str, SpeakerSample]


@dataclass(frozen=True)
class SearchHit:
    """The turns of one person in one recording."""

    clip: str
    llr: float
    seconds: float
    turns: tuple[SpeakerTurn, ...]

    def as_dict(self) -> dict[str, Any]:
        turns = [turn.as_dict() for turn in self.turns]
        return {"clip": self.clip, "llr": self.llr, "seconds": self.seconds, "turns": turns}


def format_label(index: int) -> str:
    """Return the label of the speaker with the zero-based `index`."""
    return f"speaker_{index + 1}"
