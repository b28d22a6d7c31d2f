"""Demuxing of untrusted files: opening, timestamps and truncation checks."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from talkprint.media.errors import MediaError, MediaErrorCause
from talkprint.media.limits import MAX_PIXELS
from talkprint.media.source import ByteSource

DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS), "threads": "1"}

# Self-contained formats only: no playlists, concat lists or image sequences.
_ALLOWED_FORMATS = (
    "mov,matroska,avi,flv,live_flv,asf,mpeg,mpegts,mxf,dv,nut,ogg,rm,ivf,gif,dhav,"
    "h264,hevc,m4v,mpegvideo,mjpeg,mpjpeg,yuv4mpegpipe,"
    "wav,w64,aiff,au,caf,flac,wv,mp3,aac,loas,ac3,eac3,amr,nistsphere"
)
CONTAINER_OPTIONS = {"format_whitelist": _ALLOWED_FORMATS, "protocol_whitelist": "none"}

# For other formats, FFmpeg estimates the duration from the file size.
_FORMATS_WITH_DURATION = {"mov", "matroska", "flv", "flac"}
_MAX_MISSING_SECONDS = 0.5
_MAX_MISSING_FRACTION = 0.1
_MIN_PLACEHOLDER_RIFF_BYTES = 0x7FFF0000  # programs that write to a pipe declare at least this
_DISCONTINUITY_SECONDS = 1.0  # a longer backward jump starts a concatenated recording


class TimestampNormalizer:
    """Maps a stream's timestamps to seconds from `origin`, continuing across discontinuities."""

    def __init__(self, origin: float) -> None:
        self._origin = origin
        self.last_time = -math.inf

    def normalize_timestamp(self, timestamp: float, frame_duration: float) -> float:
        """Return the clip time of a frame. Both parameters are in seconds."""
        if timestamp - self._origin < self.last_time - _DISCONTINUITY_SECONDS:
            self._origin = timestamp - self.last_time - frame_duration
        self.last_time = timestamp - self._origin
        return self.last_time


def open_container(name: str, source: ByteSource) -> InputContainer:
    """Open `source` for demuxing. Raises MediaError if it is truncated or not a recording."""
    header = source.read(12)
    if header[:4] == b"RIFF":
        # FFmpeg shortens the duration of a truncated AVI or WAV file, so check the RIFF size.
        declared_bytes = int.from_bytes(header[4:8], "little")
        is_placeholder = declared_bytes >= _MIN_PLACEHOLDER_RIFF_BYTES
        if not is_placeholder and source.size < (1 - _MAX_MISSING_FRACTION) * declared_bytes:
            raise _build_truncation_error(name, f"{source.size} of {declared_bytes} bytes")
    source.seek(0)
    try:
        return av.open(
            cast(BinaryIO, source),
            "r",
            options=DECODER_OPTIONS,
            container_options=CONTAINER_OPTIONS,
            buffer_size=1 << 18,
        )
    except av.FFmpegError as error:
        if header[4:8] == b"ftyp":
            raise MediaError(
                f"{name}: the file is truncated or corrupt. Copy or record it again.",
                MediaErrorCause.TRUNCATED,
            ) from error
        raise MediaError(
            f"{name}: this is not a video or audio file, or its header is corrupt. Pass the "
            "recording itself, such as an MP4, WebM or WAV file, not a playlist or a photograph.",
            MediaErrorCause.UNSUPPORTED_FORMAT,
        ) from error


def iter_packets(container: InputContainer) -> Iterator[av.Packet]:
    """Yield the non-empty packets until the end of the file or the first demuxer error."""
    # After the last packet, PyAV may raise IndexError if a stream began in mid-file.
    with suppress(av.FFmpegError, IndexError):
        for packet in container.demux():
            if packet.size:
                yield packet


def get_format_name(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def get_start_time(container: InputContainer) -> float:
    """Return the first timestamp of the file, in seconds."""
    return (container.start_time or 0) / av.time_base


def get_declared_duration(container: InputContainer) -> float:
    """Return the header's duration in seconds, or 0 if it has none."""
    # Some formats measure it from timestamp 0, not from the start time.
    return max(0, (container.duration or 0) / av.time_base - max(0, get_start_time(container)))


def check_truncation(
    name: str, container: InputContainer, last_packets: Iterable[av.Packet]
) -> None:
    """Raise MediaError if the last packet of every stream is well before the declared end."""
    format_name, start_time = get_format_name(container), get_start_time(container)
    # Only an MP3 with a Xing header, which has the frame count, has a positive start time.
    has_xing_header = format_name == "mp3" and start_time > 0
    if format_name not in _FORMATS_WITH_DURATION and not has_xing_header:
        return
    end_times = [
        ((packet.pts or 0) + (packet.duration or 0)) * packet.time_base for packet in last_packets
    ]
    actual = max(0, float(max(end_times, default=0)) - start_time)
    declared = get_declared_duration(container)
    if declared - actual > max(_MAX_MISSING_SECONDS, _MAX_MISSING_FRACTION * declared):
        raise _build_truncation_error(name, f"{actual:.1f} of {declared:.1f} seconds")


def build_decoding_error(name: str) -> MediaError:
    return MediaError(
        f"{name}: the audio or video cannot be decoded: it is corrupt, truncated, larger than "
        "8K or in an unsupported codec. Copy it again, or convert it to MP4.",
        MediaErrorCause.UNDECODABLE,
    )


def _build_truncation_error(name: str, extent: str) -> MediaError:
    return MediaError(
        f"{name}: the file is truncated after {extent}. Copy or record it again.",
        MediaErrorCause.TRUNCATED,
    )
