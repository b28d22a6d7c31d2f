"""Decoding and encoding of audio and video. The only package that imports PyAV."""

from talkprint.media.audio import SAMPLE_RATE, Sound
from talkprint.media.clip import Clip, ClipLike, Excerpt, FeatureArrays, get_clip_name
from talkprint.media.errors import MediaError, MediaErrorCause
from talkprint.media.images import is_image, read_image
from talkprint.media.limits import MAX_DURATION, MAX_PIXELS
from talkprint.media.live import read_stream
from talkprint.media.reading import get_duration, read
from talkprint.media.source import compute_digest
from talkprint.media.video_frame import VideoFrame
from talkprint.media.writing import write_image, write_video

__all__ = [
    "MAX_DURATION",
    "MAX_PIXELS",
    "SAMPLE_RATE",
    "Clip",
    "ClipLike",
    "Excerpt",
    "FeatureArrays",
    "MediaError",
    "MediaErrorCause",
    "Sound",
    "VideoFrame",
    "compute_digest",
    "get_clip_name",
    "get_duration",
    "is_image",
    "read",
    "read_image",
    "read_stream",
    "write_image",
    "write_video",
]
