"""Feature extraction: from a recording to streams of values over time."""

from talkprint.features.chunks import FeatureChunk, extract_chunks, merge_chunks
from talkprint.features.clip_features import STREAM_MODALITIES, ClipFeatures, combine_modalities
from talkprint.features.config import FEATURES_VERSION, OPTIONAL_STREAMS, ExtractionConfig
from talkprint.features.extraction import extract_features
from talkprint.features.streams import Stream, SubsamplingPolicy
from talkprint.features.video.active_speaker import select_active_speaker
from talkprint.features.video.extractor import FaceTrack

__all__ = [
    "FEATURES_VERSION",
    "OPTIONAL_STREAMS",
    "STREAM_MODALITIES",
    "ClipFeatures",
    "ExtractionConfig",
    "FaceTrack",
    "FeatureChunk",
    "Stream",
    "SubsamplingPolicy",
    "combine_modalities",
    "extract_chunks",
    "extract_features",
    "merge_chunks",
    "select_active_speaker",
]
