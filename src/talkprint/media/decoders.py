"""Decoding of one stream's packets to Sound blocks or VideoFrames in clip time."""

import errno
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import av

from talkprint.media import limits
from talkprint.media.audio import BLOCK_SECONDS, AudioConverter, Sound
from talkprint.media.container import DECODER_OPTIONS, TimestampNormalizer, get_start_time
from talkprint.media.video_frame import FrameConverter, VideoFrame

MIN_FRAME_INTERVAL_SECONDS = 0.03  # keeps every frame at 30 fps, every second one at 50 or 60 fps
_MIN_JITTERED_INTERVAL_SECONDS = 0.002  # closer frames are duplicates
_MAX_AVERAGED_INTERVAL_SECONDS = 0.1  # a longer interval is a stall, not the frame rate
_AVERAGED_INTERVAL_COUNT = 30
_MAX_NOMINAL_RATE_HZ = 240  # a higher one is the time base of a variable-rate stream
_TOLERANCE_SECONDS = 1e-6

type MediaStream = av.AudioStream | av.VideoStream


@dataclass(frozen=True)
class DecodeRequest:
    """What to decode of a file. Times are in seconds."""

    name: str
    """The clip's name, for error messages."""
    origin: float
    """The timestamp that becomes time 0."""
    duration: float
    """Decoding stops here. Infinite for a whole file."""
    max_duration: float
    """Decoding fails here."""
    channel: int | None = None
    """The audio channel to select, instead of downmixing."""


def configure_codec(stream: MediaStream) -> av.AudioCodecContext | av.VideoCodecContext:
    """Return the stream's codec context, limited to one thread and to MAX_PIXELS per frame."""
    codec = stream.codec_context
    codec.options, codec.thread_count = dict(DECODER_OPTIONS), 1
    return codec


def get_frame_duration(stream: av.VideoStream) -> float:
    """Return the nominal duration of a frame, in seconds."""
    return 1 / float(stream.guessed_rate or 25)


def check_frame_size_error(name: str, stream: av.VideoStream, error: av.FFmpegError) -> None:
    """Raise MediaError if the cause of `error` is a frame above MAX_PIXELS, not corrupt data."""
    # H.264 and HEVC keep the rejected size, AV1 returns ERANGE, and other codecs clear the size.
    codec = stream.codec_context
    limits.check_frame_size(name, codec.width, codec.height)
    is_size_cleared = error.errno == errno.EINVAL and not codec.width
    if is_size_cleared or (error.errno == errno.ERANGE and codec.name == "libdav1d"):
        raise limits.build_frame_size_error(name)


class Decoder(ABC):
    """Decodes one stream and skips corrupt packets."""

    def __init__(self, stream: MediaStream, request: DecodeRequest) -> None:
        self.stream, self._request = stream, request
        self.timestamps = TimestampNormalizer(request.origin)
        self._codec = configure_codec(stream)
        self._tick_seconds = float(stream.time_base or 0)
        self.has_output = self.has_errors = self.is_past_end = False

    @abstractmethod
    def decode_packet(self, packet: av.Packet | None) -> Iterator[Sound | VideoFrame]:
        """Yield the output that `packet` completes. None drains the codec."""

    def flush(self) -> Iterator[Sound | VideoFrame]:
        """Yield the output that is still buffered."""
        return self.decode_packet(None)

    def _decode_frames(self, packet: av.Packet | None) -> list:
        try:
            return [] if self.is_past_end else self._codec.decode(packet)
        except av.FFmpegError as error:
            if isinstance(self.stream, av.VideoStream):
                check_frame_size_error(self._request.name, self.stream, error)
            self.has_errors = True
            return []

    def _advance_time(self, timestamp: float, frame_duration: float) -> float:
        time = self.timestamps.normalize_timestamp(timestamp, frame_duration)
        if time >= self._request.duration - _TOLERANCE_SECONDS:
            self.is_past_end = True
        else:
            limits.check_duration(self._request.name, time, self._request.max_duration)
        return time


class AudioDecoder(Decoder):
    def __init__(
        self, stream: av.AudioStream, request: DecodeRequest, block_seconds: float = BLOCK_SECONDS
    ) -> None:
        super().__init__(stream, request)
        self._converter = AudioConverter(
            request.name, request.duration, request.max_duration, block_seconds, request.channel
        )

    def decode_packet(self, packet: av.Packet | None) -> Iterator[Sound]:
        for frame in self._decode_frames(packet):
            time = None
            if (pts := frame.pts) is not None:
                frame_duration = frame.samples / max(1, frame.sample_rate)
                time = self._advance_time(pts * self._tick_seconds, frame_duration)
            yield from self._converter.convert_frame(frame, time)

    def flush(self) -> Iterator[Sound]:
        yield from self.decode_packet(None)
        yield from self._converter.flush()
        self.has_output = self._converter.has_output


class FrameSubsampler:
    """Limits the mean frame rate, and keeps a frame that jitter brings close to the last one."""

    def __init__(self, nominal_interval: float) -> None:
        prior = nominal_interval if nominal_interval * _MAX_NOMINAL_RATE_HZ >= 1 else 1 / 30
        self._intervals = deque([prior] * 4, _AVERAGED_INTERVAL_COUNT)
        self._last_time = self._last_kept_time = -math.inf
        self._pending_count = 0

    def should_keep(self, time: float) -> bool:
        """Return whether to output the frame at `time`. Call it for every frame, in order."""
        if math.isfinite(interval := time - self._last_time):
            self._intervals.append(min(max(interval, 0), _MAX_AVERAGED_INTERVAL_SECONDS))
        self._last_time = time
        self._pending_count += 1
        elapsed = time - self._last_kept_time
        expected = self._pending_count * sum(self._intervals) / len(self._intervals)
        if max(elapsed, expected) < MIN_FRAME_INTERVAL_SECONDS:
            return False
        if elapsed < _MIN_JITTERED_INTERVAL_SECONDS:
            return False
        self._last_kept_time, self._pending_count = time, 0
        return True


class VideoDecoder(Decoder):
    def __init__(self, stream: av.VideoStream, request: DecodeRequest) -> None:
        super().__init__(stream, request)
        codec = stream.codec_context
        limits.check_frame_size(request.name, codec.width, codec.height)
        # Deblocking is a seventh of the decoding time, and errors in B-frames do not accumulate.
        self._codec.options["skip_loop_filter"] = "bidir"
        self._converter = FrameConverter(request.name, float(stream.sample_aspect_ratio or 1))
        self._frame_duration = get_frame_duration(stream)
        # AVI stores only decoding timestamps, which are ahead by the codec's reordering delay.
        self._uses_dts = stream.container.format.name == "avi"
        self._reorder_delay = codec.reorder_depth * self._frame_duration if self._uses_dts else 0
        start_time = get_start_time(stream.container)  # type: ignore[arg-type]
        self._timestamp = start_time - self._frame_duration
        self._subsampler = FrameSubsampler(self._frame_duration)

    def decode_packet(self, packet: av.Packet | None) -> Iterator[VideoFrame]:
        for frame in self._decode_frames(packet):
            ticks = frame.dts if self._uses_dts else frame.pts
            if ticks is None:
                self._timestamp += self._frame_duration
            else:
                self._timestamp = ticks * self._tick_seconds - self._reorder_delay
            time = self._advance_time(self._timestamp, self._frame_duration)
            if time <= -_TOLERANCE_SECONDS or self.is_past_end or frame.is_corrupt:
                continue
            if self._subsampler.should_keep(time):
                self.has_output = True
                yield self._converter.convert_frame(frame, max(0.0, time))
