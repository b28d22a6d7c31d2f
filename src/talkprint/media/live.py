"""Decoding of audio from a live pipe, in constant memory and with low latency."""

import io
import math
import wave
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from talkprint.media.audio import Sound
from talkprint.media.clip import get_clip_name
from talkprint.media.container import (
    CONTAINER_OPTIONS,
    DECODER_OPTIONS,
    build_decoding_error,
    iter_packets,
)
from talkprint.media.decoders import AudioDecoder, DecodeRequest
from talkprint.media.errors import MediaError, MediaErrorCause
from talkprint.media.source import build_read_error, check_binary_file

_MIN_BLOCK_SECONDS = 0.01
_LIVE_OPTIONS = {
    "analyzeduration": "100000",  # microseconds of input that FFmpeg inspects before any output
    "max_probe_packets": "1",
    "fpsprobesize": "0",
}
_PCM_FORMATS = {1: "u8", 2: "s16le", 3: "s24le", 4: "s32le"}  # by bytes per sample
_WAV_HEADER_BYTES = 1024


class _PipeReader:
    """Returns the bytes that are available, and has no `seek`, so FFmpeg never tries to."""

    def __init__(self, name: str, file: BinaryIO) -> None:
        self._name, self._read = name, getattr(file, "read1", file.read)
        self.prefix = b""  # bytes that were read ahead, and are returned first

    def read(self, byte_count: int) -> bytes:
        if self.prefix:
            chunk, self.prefix = self.prefix[:byte_count], self.prefix[byte_count:]
            return chunk
        try:
            return self._read(byte_count)
        except (OSError, ValueError) as error:
            raise build_read_error(self._name, error) from error

    def peek(self, byte_count: int) -> bytes:
        """Return the next `byte_count` bytes, or fewer at the end, without consuming them."""
        content = b""
        while len(content) < byte_count and (chunk := self.read(byte_count - len(content))):
            content += chunk
        self.prefix = content + self.prefix
        return content


def read_stream(file: BinaryIO, block_seconds: float = 0.25) -> Iterator[Sound]:
    """Yield the first audio stream of `file` in contiguous blocks from time 0, as it arrives.

    file: a blocking binary file, read once from its position, in a format that needs no seeking,
        such as WAV, Ogg, Matroska or MPEG-TS. There is no limit on its duration.
    Raises ClipError if it is unreadable, in an unsupported format or without audio.
    """
    name = get_clip_name(file)
    check_binary_file(name, file)
    if not _MIN_BLOCK_SECONDS <= block_seconds < math.inf:
        raise ValueError(
            f"block_seconds must be at least {_MIN_BLOCK_SECONDS}, got {block_seconds}"
        )
    try:
        container = _open_pipe(_PipeReader(name, file))
    except av.FFmpegError as error:
        raise MediaError(
            f"{name}: the stream is empty or not in a streamable format. "
            "Send WAV, Ogg, Matroska or MPEG-TS.",
            MediaErrorCause.UNSUPPORTED_FORMAT,
        ) from error
    with container:
        stream = next((stream for stream in container.streams.audio if stream.codec_context), None)
        if stream is None:
            raise MediaError(
                f"{name}: the stream has no audio. Include an audio track.", MediaErrorCause.EMPTY
            )
        decoder = None
        try:
            for packet in iter_packets(container):
                if packet.stream_index == stream.index:
                    decoder = decoder or _create_decoder(name, stream, packet, block_seconds)
                    yield from decoder.decode_packet(packet)
            yield from decoder.flush() if decoder else ()
        except av.FFmpegError as error:
            raise build_decoding_error(name) from error
        if decoder is None or not decoder.has_output:
            raise build_decoding_error(name)


def _open_pipe(reader: _PipeReader) -> InputContainer:
    format_name, options = None, CONTAINER_OPTIONS
    signature = reader.peek(12)
    if signature[:4] == b"RIFF" and signature[8:] == b"WAVE":
        # A live WAV header declares a placeholder size. FFmpeg's WAV demuxer also waits for 64 KiB
        # of integer PCM (2 s at 16 kHz) to look for S/PDIF, so that is read as raw samples.
        options = options | {"ignore_length": "1"}
        header = io.BytesIO(reader.peek(_WAV_HEADER_BYTES))
        with suppress(wave.Error, EOFError, KeyError, RuntimeError), wave.open(header) as wav:
            format_name = _PCM_FORMATS[wav.getsampwidth()]
            layout = f"{wav.getnchannels()} channels"
            options = {"sample_rate": str(wav.getframerate()), "ch_layout": layout}
            reader.read(header.tell())
    file = cast(BinaryIO, reader)
    return av.open(file, "r", format_name, DECODER_OPTIONS, options | _LIVE_OPTIONS)


def _create_decoder(
    name: str, stream: av.AudioStream, first_packet: av.Packet, block_seconds: float
) -> AudioDecoder:
    origin = max(0.0, float((first_packet.pts or 0) * first_packet.time_base))
    return AudioDecoder(stream, DecodeRequest(name, origin, math.inf, math.inf), block_seconds)
