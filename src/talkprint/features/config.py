"""The configuration of feature extraction."""

import math
from dataclasses import dataclass

from talkprint.features.streams import SubsamplingPolicy
from talkprint.inference.protocols import FaceDetector, Segmenter

FEATURES_VERSION = 2
"""Incremented whenever the same clip would give other features."""
OPTIONAL_STREAMS = frozenset({"mfcc_energy", "waveform", "face_crops"})
"""Streams that cost extra time, and are computed only on request."""


@dataclass(frozen=True)
class ExtractionConfig:
    streams: frozenset[str] = frozenset({"mfcc_energy"})
    """The members of OPTIONAL_STREAMS to compute."""
    face_detector: FaceDetector | None = None
    """Replaces the built-in Haar cascade."""
    segmenter: Segmenter | None = None
    """Replaces the built-in voice activity detector."""
    chunk_seconds: float = 10.0
    subsampling: SubsamplingPolicy | None = SubsamplingPolicy()  # noqa: RUF009 (immutable)
    """None analyzes everything. The default suits one speaker, where more data adds little."""

    def __post_init__(self) -> None:
        if not 1 <= self.chunk_seconds < math.inf:
            message = f"chunk_seconds must be finite and at least 1, got {self.chunk_seconds}"
            raise ValueError(message)


DEFAULT_CONFIG = ExtractionConfig()
