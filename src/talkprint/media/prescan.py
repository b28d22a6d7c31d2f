"""A prescan of a long file, which rejects it before time is spent on decoding and analysis.

Headers are untrusted, so only indexes and packets count. The decoders enforce the same limits
on whatever the prescan misses.
"""

import io
from contextlib import suppress

import av
from av.container import InputContainer
from av.stream import Discard

from talkprint.errors import ClipError
from talkprint.media import limits
from talkprint.media.container import (
    TimestampNormalizer,
    get_declared_duration,
    get_format_name,
    get_start_time,
    iter_packets,
    open_container,
)
from talkprint.media.decoders import (
    DecodeRequest,
    MediaStream,
    check_frame_size_error,
    configure_codec,
    get_frame_duration,
)
from talkprint.media.source import ByteSource

_BIT_RATE_ESTIMATION_SECONDS = 0.25
_MIN_PRESCAN_SECONDS = 30  # on a shorter clip, the prescan is a noticeable overhead
_HEAD_BYTES = 1 << 16
_MAX_TAIL_BYTES = 1 << 24


def needs_prescan(decoded_seconds: float, byte_fraction: float) -> bool:
    """Return whether to prescan a file whose first `byte_fraction` held `decoded_seconds`."""
    min_seconds = _MIN_PRESCAN_SECONDS * min(byte_fraction, 1)
    return decoded_seconds >= _BIT_RATE_ESTIMATION_SECONDS and decoded_seconds > min_seconds


def prescan_container(
    source: ByteSource,
    container: InputContainer,
    streams: list[MediaStream],
    request: DecodeRequest,
) -> None:
    """Raise MediaError if `streams` exceed a limit. The position of `container` is unchanged."""
    format_name, duration = get_format_name(container), 0.0
    if format_name == "mov":
        duration = max(map(_get_index_end_time, streams)) - request.origin
    elif format_name == "matroska":
        duration = _read_tail_end_time(request.name, source.copy(), streams) - request.origin
    elif format_name == "wav" and (bit_rate := streams[0].codec_context.bit_rate):
        # FFmpeg stops at the declared size. Metadata is never larger than the audio.
        duration_by_size = 8 * source.size / bit_rate
        if duration_by_size > 2 * get_declared_duration(container):
            duration = duration_by_size
    limits.check_duration(request.name, duration, request.max_duration)
    with open_container(request.name, source.copy()) as reopened:
        # Video has fewer packets than audio.
        stream_index = max(streams, key=lambda stream: stream.type == "video").index
        if stream_index < len(reopened.streams):  # otherwise the stream begins later in the file
            _scan_packets(reopened, stream_index, request)


def _get_index_end_time(stream: MediaStream) -> float:
    entries = stream.index_entries
    if not len(entries) or (last_entry := entries[len(entries) - 1]).is_discard:
        return 0
    return last_entry.timestamp * float(stream.time_base or 0)


def _read_tail_end_time(name: str, source: ByteSource, streams: list[MediaStream]) -> float:
    """Demux the head joined to the tail: Matroska often has no index, but resynchronizes."""
    head = source.read(_HEAD_BYTES)
    source.seek(max(_HEAD_BYTES, source.size - min(source.size // 50, _MAX_TAIL_BYTES)))
    spliced = ByteSource(name, io.BytesIO(head + source.read(_MAX_TAIL_BYTES)))
    stream_indices, end_time = {stream.index for stream in streams}, 0.0
    with suppress(ClipError), open_container(name, spliced) as container:
        for packet in iter_packets(container):
            if packet.stream_index in stream_indices and packet.pts is not None:
                end_time = float(packet.pts * packet.time_base)
    return end_time


def _scan_packets(container: InputContainer, stream_index: int, request: DecodeRequest) -> None:
    """Check the timestamp of every packet of one stream, and decode only its last keyframe."""
    for other in container.streams:
        other.discard = Discard.default if other.index == stream_index else Discard.all
    stream = container.streams[stream_index]
    tick_seconds, timestamp = float(stream.time_base or 0), get_start_time(container)
    max_packet_seconds = get_frame_duration(stream) if isinstance(stream, av.VideoStream) else 1.0
    timestamps, packet_seconds, last_keyframe = TimestampNormalizer(timestamp), 0.0, None
    for packet in iter_packets(container):
        if packet.stream_index != stream_index or packet.is_discard:
            continue
        timestamp = timestamp + packet_seconds if packet.dts is None else packet.dts * tick_seconds
        packet_seconds = min((packet.duration or 0) * tick_seconds, max_packet_seconds)
        time = timestamps.normalize_timestamp(timestamp, packet_seconds)
        limits.check_duration(request.name, time, request.max_duration)
        if packet.is_keyframe:
            last_keyframe = packet
    if last_keyframe and isinstance(stream, av.VideoStream):
        try:
            configure_codec(stream).decode(last_keyframe)
        except av.FFmpegError as error:
            check_frame_size_error(request.name, stream, error)
