"""Decoding of a clip in one streaming pass."""

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from talkprint.core.vad_network import (
    FRAME_SECONDS,
    compute_speech_probability,
    compute_vad_energies,
)
from talkprint.media import limits
from talkprint.media.audio import AudioConverter, Sound, split_audio_frames
from talkprint.media.clip import Clip, ClipLike, Excerpt, get_clip_name
from talkprint.media.container import (
    build_decoding_error,
    check_truncation,
    get_declared_duration,
    get_start_time,
    iter_packets,
    open_container,
)
from talkprint.media.decoders import (
    MIN_FRAME_INTERVAL_SECONDS,
    AudioDecoder,
    Decoder,
    DecodeRequest,
    VideoDecoder,
)
from talkprint.media.errors import MediaError, MediaErrorCause
from talkprint.media.prescan import needs_prescan, prescan_container
from talkprint.media.source import ByteSource, open_source
from talkprint.media.video_frame import VideoFrame

_PREROLL_SECONDS = 1.0  # decoded before an excerpt, to prime codecs and cover stream interleaving
_MAX_PROBED_TRACKS = 8
_TRACK_PROBE_SECONDS = 60.0
_SUFFICIENT_SPEECH_SECONDS = 3.0  # more does not make a track preferable
_MIN_SPEECH_SECONDS = 0.3


def read(
    clip: ClipLike,
    *,
    audio: bool = True,
    video: bool = True,
    max_duration: float = limits.MAX_DURATION,
) -> Iterator[Sound | VideoFrame]:
    """Yield the audio blocks and video frames of `clip`, each in time order, on one time base.

    audio, video: whether to decode that stream. A stream that the clip lacks yields nothing.
    max_duration: the duration limit, in seconds.
    Raises ClipError, at any iteration: truncation is detected only at the end of the file.
    """
    if isinstance(clip, Clip):
        yield from heapq.merge(
            _read_audio_array(clip, max_duration) if audio else (),
            _read_frame_array(clip, max_duration) if video else (),
            key=lambda item: item.time,
        )
        return
    name = get_clip_name(clip)
    start, end = _get_span(clip)
    with open_source(clip) as source, open_container(name, source) as container:
        channel = clip.channel if isinstance(clip, Excerpt) else None
        origin = get_start_time(container) + start
        request = DecodeRequest(name, origin, end - start, max_duration, channel)
        declared_duration = min(end, get_declared_duration(container)) - start
        limits.check_duration(name, declared_duration, max_duration)
        try:
            if decoders := _create_decoders(source, container, request, audio, video):
                yield from _decode_container(source, container, decoders, request)
                _check_output(name, decoders, start)
        except av.FFmpegError as error:
            raise build_decoding_error(name) from error


def get_duration(clip: ClipLike) -> float | None:
    """Return the seconds that the header of `clip` declares, or None. Decodes nothing.

    Raises ClipError if the clip cannot be opened.
    """
    if isinstance(clip, Clip):
        arrays = (clip.audio, clip.sample_rate), (clip.frames, clip.frame_rate)
        return max(len(array) / rate for array, rate in arrays if array is not None and rate)
    start, end = _get_span(clip)
    with open_source(clip) as source, open_container(get_clip_name(clip), source) as container:
        duration = min(end, get_declared_duration(container) or end) - start
    return max(0.0, duration) if math.isfinite(duration) else None


def _get_span(clip: ClipLike) -> tuple[float, float]:
    return (float(clip.start), float(clip.end)) if isinstance(clip, Excerpt) else (0.0, math.inf)


def _read_audio_array(clip: Clip, max_duration: float) -> Iterator[Sound | VideoFrame]:
    if clip.audio is not None and clip.sample_rate is not None:
        converter = AudioConverter(clip.name, len(clip.audio) / clip.sample_rate, max_duration)
        for frame in split_audio_frames(clip.audio, round(clip.sample_rate)):
            yield from converter.convert_frame(frame, None)
        yield from converter.flush()


def _read_frame_array(clip: Clip, max_duration: float) -> Iterator[Sound | VideoFrame]:
    if clip.frames is not None and clip.frame_rate is not None:
        limits.check_duration(clip.name, len(clip.frames) / clip.frame_rate, max_duration)
        stride = math.ceil(MIN_FRAME_INTERVAL_SECONDS * clip.frame_rate)
        for index in range(0, len(clip.frames), stride):
            yield VideoFrame.from_array(float(index / clip.frame_rate), clip.frames[index])


def _create_decoders(
    source: ByteSource, container: InputContainer, request: DecodeRequest, audio: bool, video: bool
) -> list[Decoder]:
    """Return decoders for one audio and one video stream. Default streams take precedence."""
    streams = [
        stream
        for stream in container.streams
        if stream.codec_context and not stream.disposition & Disposition.attached_pic
    ]
    streams.sort(key=lambda stream: not stream.disposition & Disposition.default)
    audio_streams = [stream for stream in streams if isinstance(stream, av.AudioStream)]
    video_streams = [stream for stream in streams if isinstance(stream, av.VideoStream)]
    if not audio_streams and not video_streams:
        raise build_decoding_error(request.name)
    decoders: list[Decoder] = []
    if audio and audio_streams:
        decoders.append(AudioDecoder(_select_audio_stream(source, audio_streams, request), request))
    if video and video_streams:
        decoders.append(VideoDecoder(video_streams[0], request))
    return decoders


def _select_audio_stream(
    source: ByteSource, streams: list[av.AudioStream], request: DecodeRequest
) -> av.AudioStream:
    """Return the first stream with at least half of the most speech, else the first with signal."""
    if len(streams) == 1:
        return streams[0]
    probe = replace(request, duration=min(request.duration, _TRACK_PROBE_SECONDS))
    results = []
    for stream in streams[:_MAX_PROBED_TRACKS]:
        results.append(_measure_speech(source, stream.index, probe))
        if results[-1][0] == _SUFFICIENT_SPEECH_SECONDS:
            break
    speech_seconds, has_signal = map(np.array, zip(*results, strict=True))
    has_speech = speech_seconds >= max(speech_seconds.max() / 2, _MIN_SPEECH_SECONDS)
    return streams[int(np.argmax(has_speech if has_speech.any() else has_signal))]


def _measure_speech(
    source: ByteSource, stream_index: int, request: DecodeRequest
) -> tuple[float, bool]:
    """Return a stream's seconds of speech, up to a sufficient amount, and whether it has signal."""
    speech_seconds, has_signal = 0.0, False
    with suppress(MediaError, av.FFmpegError), open_container(request.name, source.copy()) as copy:
        decoder = AudioDecoder(cast(av.AudioStream, copy.streams[stream_index]), request)
        for block in _decode_container(source, copy, [decoder], request):
            if isinstance(block, Sound) and block.samples.any():
                probability = compute_speech_probability(compute_vad_energies(block.samples))
                speech_seconds += FRAME_SECONDS * np.count_nonzero(probability > 0.5)
                has_signal = True
            if speech_seconds >= _SUFFICIENT_SPEECH_SECONDS:
                return _SUFFICIENT_SPEECH_SECONDS, True
    return speech_seconds, has_signal


def _decode_container(
    source: ByteSource, container: InputContainer, decoders: list[Decoder], request: DecodeRequest
) -> Iterator[Sound | VideoFrame]:
    if request.origin - get_start_time(container) > _PREROLL_SECONDS:
        # A file without an index cannot seek, and is decoded from its beginning.
        with suppress(av.FFmpegError, OverflowError):
            container.seek(round((request.origin - _PREROLL_SECONDS) * av.time_base))
    decoders_by_index = {decoder.stream.index: decoder for decoder in decoders}
    last_packets, byte_count, may_prescan = {}, 0, request.duration == math.inf
    for packet in iter_packets(container):
        last_packets[packet.stream_index] = packet
        byte_count += packet.size
        if decoder := decoders_by_index.get(packet.stream_index):
            yield from decoder.decode_packet(packet)
            if may_prescan and needs_prescan(
                decoder.timestamps.last_time, byte_count / source.size
            ):
                prescan_container(source, container, [d.stream for d in decoders], request)
                may_prescan = False
            if decoder.is_past_end and all(other.is_past_end for other in decoders):
                break
    else:
        check_truncation(request.name, container, last_packets.values())
    for decoder in decoders:
        yield from decoder.flush()


def _check_output(name: str, decoders: list[Decoder], start: float) -> None:
    """Raise MediaError if a stream was entirely corrupt, or if no stream had any output."""
    if any(decoder.has_errors and not decoder.has_output for decoder in decoders):
        raise build_decoding_error(name)
    if not any(decoder.has_output for decoder in decoders):
        if start:
            raise MediaError(
                f"{name}: the file has no audio or video at start={start:g} s. Check the span.",
                MediaErrorCause.INVALID_SPAN,
            )
        raise build_decoding_error(name)
