"""The settings of diarization. docs/diarization.md says which corpora guided them."""

from dataclasses import dataclass, field

from talkprint.diarization.faces import VideoConfig
from talkprint.features.speakers.selection import SpeakerConfig

MAX_RECORDING_DURATION = 12 * 3600.0  # seconds


@dataclass(frozen=True, kw_only=True)
class DiarizationConfig:
    audio: SpeakerConfig = field(default_factory=SpeakerConfig)
    video: VideoConfig = field(default_factory=VideoConfig)
    max_pause_seconds: float = 0.8
    """A shorter pause belongs to the turns around it."""
    min_overlap_reliability: float = 0.6
    """Below this reliability scale, overlap is background babble and no second speaker."""
    confirms_speech: bool = True
    """Whether a cluster is dropped if the built-in detector finds no speech in it."""
    excerpt_seconds: float = 16.0
    """The speech that is kept of each speaker, for naming and linking."""
