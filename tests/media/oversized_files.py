"""Files that exceed a limit although their headers do not declare it.

LONG_FILE_WRITERS maps a name to `function(source_path, directory, seconds) -> path`.
"""

import math
import re
import struct
from fractions import Fraction
from functools import partial

import av
import numpy as np
from media_forms import ENCODER_OPTIONS, decode_clip, encode_clip, open_output_container

DECLARED_SECONDS = 5


def write_looped(filename, source, directory, seconds, *, patch=None, live=False, **settings):
    """Loop the source in one container. `patch` then rewrites the header."""
    frames, samples = decode_clip(source)
    frames = frames if settings.get("video_codec", True) else ()
    # Matroska does not store the decoding timestamps that reordered frames need.
    single_path = directory / f"single-{filename.replace('mkv', 'mp4')}"
    encode_clip(single_path, frames, samples, **settings)
    path = directory / filename
    with (
        av.open(single_path) as single,
        path.open("wb") as file,
        open_output_container(file, path.suffix, live=live) as output,
    ):
        streams = [output.add_stream_from_template(s, opaque=True) for s in single.streams]
        period = Fraction(single.duration, av.time_base) + Fraction(1, 20)
        templates = [
            (bytes(p), p.stream_index, p.time_base, p.is_keyframe, p.duration, p.pts, p.dts)
            for p in single.demux()
            if p.size
        ]
        for repetition in range(math.ceil(seconds / period)):
            offsets = [int(repetition * period / stream.time_base) for stream in single.streams]
            for payload, stream_index, time_base, is_keyframe, duration, pts, dts in templates:
                packet = av.Packet(payload)
                packet.stream, packet.time_base = streams[stream_index], time_base
                packet.is_keyframe, packet.duration = is_keyframe, duration
                packet.pts, packet.dts = pts + offsets[stream_index], dts + offsets[stream_index]
                output.mux_one(packet)
    if patch:
        path.write_bytes(patch(bytearray(path.read_bytes())))
    return path


def write_concatenated(filename, source, directory, seconds, **settings):
    """Concatenate whole files, as `cat` does."""
    frames, samples = decode_clip(source)
    period = int(frames[-1][0] + 0.05)
    samples = None if filename.endswith("h264") else samples
    path = encode_clip(directory / filename, frames, samples, **settings)
    path.write_bytes(path.read_bytes() * math.ceil(seconds / period))
    return path


def patch_mp4_duration(content):
    start = content.rindex(b"moov")
    for match in re.compile(b"mvhd|mdhd").finditer(bytes(content), start):
        (time_scale,) = struct.unpack_from(">I", content, match.end() + 12)
        struct.pack_into(">I", content, match.end() + 16, DECLARED_SECONDS * time_scale)
    # An edit list would make the short duration valid: it selects the part that players show.
    return content[:start] + content[start:].replace(b"edts", b"free")


def patch_matroska_duration(content):
    struct.pack_into(">d", content, content.index(b"\x44\x89\x88") + 3, 1000 * DECLARED_SECONDS)
    return content


def patch_flv_duration(content):
    struct.pack_into(">d", content, content.index(b"duration") + 9, DECLARED_SECONDS)
    return content


def patch_wav_duration(content):
    start, (byte_rate,) = content.index(b"data") + 4, struct.unpack_from("<I", content, 28)
    struct.pack_into("<I", content, start, DECLARED_SECONDS * byte_rate)
    struct.pack_into("<I", content, 4, DECLARED_SECONDS * byte_rate + start - 4)
    return content


WEBM = {"video_codec": "libvpx", "audio_codec": "libopus"}
WAV = {"video_codec": None, "audio_codec": "pcm_u8", "sample_rate": 8000}
LONG_FILE_WRITERS = {
    "WebM with no duration": partial(write_looped, "live.webm", live=True, **WEBM),
    "Matroska that declares 5 s": partial(write_looped, "a.mkv", patch=patch_matroska_duration),
    "MP4 that declares 5 s": partial(write_looped, "short.mp4", patch=patch_mp4_duration),
    "FLV that declares 5 s": partial(write_looped, "short.flv", patch=patch_flv_duration),
    "WAV that declares 5 s": partial(write_looped, "short.wav", patch=patch_wav_duration, **WAV),
    "Concatenated MPEG-TS": partial(write_concatenated, "concatenated.ts"),
    "Raw H.264": partial(write_concatenated, "raw.h264"),
}


def write_growing_video(path, codec_name, small_seconds, final_size):
    """Write 64x64 frames for `small_seconds`, then one frame of `final_size` (width, height)."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec_name, 25, width=64, height=64)
        container.start_encoding()
        index = 0
        for (width, height), count in ((64, 64), 25 * small_seconds), (final_size, 1):
            encoder = av.CodecContext.create(codec_name, "w")
            encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
            encoder.time_base, encoder.thread_count = Fraction(1, 25), 1
            options = ENCODER_OPTIONS.get(codec_name, {})
            encoder.options = {k: v for k, v in options.items() if k not in ("bf", "g", "crf")}
            gray = np.full((height * 3 // 2, width), 128, np.uint8)
            frame = av.VideoFrame.from_ndarray(gray, "yuv420p")
            for frame.pts in range(index, index := index + count):
                mux_packets(container, stream, encoder.encode(frame))
            mux_packets(container, stream, encoder.encode(None))
    return path


def mux_packets(container, stream, packets):
    for packet in packets:
        packet.stream = stream
        container.mux(packet)
