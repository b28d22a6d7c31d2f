"""Conversion of audio of any rate and channel layout to contiguous 16 kHz mono blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

from talkprint.media import limits
from talkprint.media.channels import ChannelMixer
from talkprint.media.errors import MediaError, MediaErrorCause

SAMPLE_RATE = 16_000  # Hz
BLOCK_SECONDS = 5.0

# Browsers take audio timestamps from the wall clock, so shorter gaps and overlaps are jitter.
_MIN_GAP_SECONDS = 0.08
_MIN_OVERLAP_SECONDS = 0.25
_RESAMPLER_BATCH_SAMPLES = 1 << 14  # a resampler keeps buffers this large until it is collected


@dataclass(frozen=True, eq=False)
class Sound:
    """`samples`, (count,) float32 at SAMPLE_RATE, of which the first is at `time` seconds."""

    time: float
    samples: np.ndarray


class AudioConverter:
    """Converts decoded frames to Sound blocks that cover the time from 0 to `duration` seconds.

    Gaps are filled with silence. Raises MediaError past `max_duration` seconds.
    """

    def __init__(
        self,
        name: str,
        duration: float,
        max_duration: float,
        block_seconds: float = BLOCK_SECONDS,
        channel: int | None = None,
    ) -> None:
        self._name, self._duration, self._max_duration = name, duration, max_duration
        self._block_seconds, self._channel = block_seconds, channel
        self._block_samples = round(block_seconds * SAMPLE_RATE)
        self._resampler: _BufferedResampler | None = None
        self._expected_time = 0.0  # of the next frame
        self._buffer = np.empty(0, np.float32)
        self._buffer_offset = 0  # the index in the clip of the buffer's first sample
        self.has_output = False

    def convert_frame(self, frame: av.AudioFrame, time: float | None) -> Iterator[Sound]:
        """Yield the blocks that `frame` completes. With `time` None, it follows the last frame."""
        if time is None:
            time = self._expected_time
        gap = time - self._expected_time
        if self._resampler is None:
            self._buffer_offset, self._expected_time = round(time * SAMPLE_RATE), time
        elif gap < -_MIN_OVERLAP_SECONDS:
            return
        elif gap > _MIN_GAP_SECONDS:
            silence_seconds = min(time, self._duration) - self._expected_time
            for samples in self._resampler.insert_silence(silence_seconds):
                yield from self._append_samples(samples)
            self._expected_time = time
        if self._resampler is None or not self._resampler.enqueue_frame(frame):
            if self._resampler is not None:
                yield from self._append_samples(self._resampler.flush())
            limits.check_audio_format(self._name, frame.sample_rate, frame.layout.nb_channels)
            if self._channel not in (None, *range(frame.layout.nb_channels)):
                raise MediaError(
                    f"{self._name}: channel must be from 0 to {frame.layout.nb_channels - 1}, "
                    f"got {self._channel!r}.",
                    MediaErrorCause.INVALID_SPAN,
                )
            self._resampler = _BufferedResampler(frame, self._block_seconds, self._channel)
        self._expected_time += frame.samples / frame.sample_rate
        end_time = min(self._expected_time, self._duration)
        limits.check_duration(self._name, end_time, self._max_duration)
        if self._resampler.is_full:
            yield from self._append_samples(self._resampler.drain_queue())

    def flush(self) -> Iterator[Sound]:
        """Yield the samples that are still buffered."""
        if self._resampler is not None:
            yield from self._append_samples(self._resampler.flush())
            yield from self._emit_block(len(self._buffer))

    def _append_samples(self, samples: np.ndarray) -> Iterator[Sound]:
        self._buffer = np.concatenate([self._buffer, samples])
        while len(self._buffer) >= self._block_samples:
            yield from self._emit_block(self._block_samples)

    def _emit_block(self, sample_count: int) -> Iterator[Sound]:
        start = max(0, -self._buffer_offset)
        stop = round(min(sample_count, self._duration * SAMPLE_RATE - self._buffer_offset))
        if start < stop:
            self.has_output = True
            yield Sound((self._buffer_offset + start) / SAMPLE_RATE, self._buffer[start:stop])
        self._buffer = self._buffer[sample_count:]
        self._buffer_offset += sample_count


class _BufferedResampler:
    """Resamples and downmixes frames of one format, in batches, because each call is slow."""

    def __init__(
        self, first_frame: av.AudioFrame, batch_seconds: float, channel: int | None
    ) -> None:
        self._queue = av.AudioFifo()
        self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1)
        self._template, self._channel = first_frame, channel
        self._capacity = max(1, round(batch_seconds * first_frame.sample_rate))
        self._channel_count = first_frame.layout.nb_channels
        self._mixer = ChannelMixer(self._channel_count)
        self.enqueue_frame(first_frame)

    @property
    def is_full(self) -> bool:
        return self._queue.samples >= self._capacity

    def enqueue_frame(self, frame: av.AudioFrame) -> bool:
        """Queue `frame`, or return False if its rate, layout or sample format differs."""
        frame.pts = None
        try:
            self._queue.write(frame)
        except ValueError:
            return False
        return True

    def insert_silence(self, seconds: float) -> Iterator[np.ndarray]:
        """Resample `seconds` of silence. A new resampler per gap would accumulate in memory."""
        template, sample_count = self._template, round(seconds * self._template.sample_rate)
        zero_byte = b"\x80" if template.format.name.startswith("u8") else b"\0"
        for offset in range(0, sample_count, self._capacity):
            length = min(sample_count - offset, self._capacity)
            silence = av.AudioFrame(template.format, template.layout, length)
            silence.sample_rate, silence.time_base = template.sample_rate, template.time_base
            for plane in silence.planes:
                plane.update(zero_byte * plane.buffer_size)
            self.enqueue_frame(silence)
            yield self.drain_queue()

    def drain_queue(self) -> np.ndarray:
        return self._downmix_frames(self._resample_queue())

    def flush(self) -> np.ndarray:
        return self._downmix_frames(self._resample_queue() + self._resampler.resample(None))

    def _resample_queue(self) -> list[av.AudioFrame]:
        batches = self._queue.read_many(_RESAMPLER_BATCH_SAMPLES, partial=True)
        return [frame for batch in batches for frame in self._resampler.resample(batch)]

    def _downmix_frames(self, frames: list[av.AudioFrame]) -> np.ndarray:
        arrays = [frame.to_ndarray()[0] for frame in frames if frame is not None]
        if not arrays:
            return np.empty(0, np.float32)
        samples = np.concatenate(arrays, dtype=np.float32)
        samples[~(np.abs(samples) <= limits.MAX_AMPLITUDE)] = 0
        if self._channel_count == 1:
            return samples
        channels = np.ascontiguousarray(samples.reshape(-1, self._channel_count).T)
        if self._channel is not None:
            return channels[self._channel]
        return self._mixer.downmix_block(channels)


def split_audio_frames(audio: np.ndarray, sample_rate: int) -> Iterator[av.AudioFrame]:
    """Yield `audio`, (samples[, channels]) of floats or integer PCM, as frames of one second."""
    zero_level, full_scale = 0.0, 1.0
    if audio.dtype.kind in "iu":
        full_scale = 2.0 ** (8 * audio.itemsize - 1)
        zero_level = full_scale if audio.dtype.kind == "u" else 0.0
    layout = f"{audio.size // len(audio)} channels"
    for start in range(0, len(audio), sample_rate):
        samples = (audio[start : start + sample_rate].astype(np.float32) - zero_level) / full_scale
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate = sample_rate
        frame.pts, frame.time_base = start, Fraction(1, sample_rate)
        yield frame
