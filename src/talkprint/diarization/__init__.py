"""Who speaks when, by name, in long and live recordings."""

from talkprint.diarization.archive import SpeakerLinker, find_recordings
from talkprint.diarization.cache import AnalysisCache
from talkprint.diarization.config import MAX_RECORDING_DURATION, DiarizationConfig
from talkprint.diarization.pipeline import DiarizationPipeline
from talkprint.diarization.types import (
    Box,
    Diarization,
    ProgressCallback,
    RecordingAnalysis,
    SearchHit,
    Speaker,
    SpeakerSample,
    SpeakerTurn,
)

__all__ = [
    "MAX_RECORDING_DURATION",
    "AnalysisCache",
    "Box",
    "Diarization",
    "DiarizationConfig",
    "DiarizationPipeline",
    "ProgressCallback",
    "RecordingAnalysis",
    "SearchHit",
    "Speaker",
    "SpeakerLinker",
    "SpeakerSample",
    "SpeakerTurn",
    "find_recordings",
]
