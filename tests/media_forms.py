"""One clip re-encoded in the formats that phones, browsers and cameras write.

FORMS maps a name to `function(source_path, directory) -> path`. The source has audio and video.
"""

import io
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from av.stream import Disposition

from talkprint.media import SAMPLE_RATE, Sound, VideoFrame, read

ENCODER_OPTIONS = {
    "libx264": {"crf": "18", "preset": "ultrafast", "bf": "2", "g": "25"},
    "libx265": {"crf": "18", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}
MUXER_NAMES = {".mkv": "matroska", ".ts": "mpegts", ".mpg": "mpeg", ".m4a": "mp4", ".aac": "adts"}
# FFmpeg's scaler and its codecs use the same color space codes.
BT709, BT601, BT2020 = 1, 5, 9


class UnseekableFile(io.RawIOBase):
    """Wraps a file so that it behaves as a pipe."""

    def __init__(self, file):
        self.readinto, self.write = file.readinto, file.write
        self.readable, self.writable = file.readable, file.writable


def decode_clip(clip):
    """Return the clip's [(time, rgb)] and its samples from time 0."""
    items = list(read(clip))
    blocks = [item for item in items if isinstance(item, Sound)]
    padding = np.zeros(round(blocks[0].time * SAMPLE_RATE) if blocks else 0, np.float32)
    frames = [(item.time, item.rgb()) for item in items if isinstance(item, VideoFrame)]
    return frames, np.concatenate([padding, *(block.samples for block in blocks)])


def open_output_container(file, suffix, *, live=False, options=None):
    muxer_name = MUXER_NAMES.get(suffix, suffix[1:])
    target = UnseekableFile(file) if live else file
    return av.open(target, "w", format=muxer_name, container_options=options)


def encode_clip(
    path,
    frames=(),
    samples=None,
    *,
    video_codec="libx264",
    pixel_format="yuv420p",
    color_space=BT601,
    full_range=False,
    color_tags=None,
    frame_rate=25,
    variable_rate=False,
    rotation=0,
    mirror=False,
    pixel_aspect_ratio=None,
    cover_art=False,
    audio_codec="aac",
    sample_rate=48_000,
    layout="mono",
    gains=(1,),
    live=False,
    options=None,
    filter_packet=lambda packet: packet,
):
    """Write [(time, rgb)] and 16 kHz samples. `filter_packet` may modify or drop a packet.

    samples: (samples,), which `gains` pans; (samples, channels); or a list of them, one per track.
    """
    with (
        Path(path).open("wb") as file,
        open_output_container(file, path.suffix, live=live, options=options) as container,
    ):
        inputs = []
        if frames:
            stream = container.add_stream(
                video_codec, frame_rate, ENCODER_OPTIONS.get(video_codec, {})
            )
            codec = stream.codec_context
            codec.height, codec.width = frames[0][1].shape[:2]
            codec.pix_fmt, codec.thread_count = pixel_format, 1
            codec.time_base = Fraction(1, 1000 if variable_rate else frame_rate)
            if not video_codec.startswith("libx"):
                codec.bit_rate = 3_000_000
            color = {}
            if pixel_format.startswith("yuv"):
                codec.colorspace, codec.color_range = color_space, 1 + full_range
                color = {"dst_colorspace": color_space, "dst_color_range": 1 + full_range}
            for tag, value in (color_tags or {}).items():
                setattr(codec, tag, value)
            if pixel_aspect_ratio:
                codec.sample_aspect_ratio = pixel_aspect_ratio
            if rotation or mirror:
                stream.set_display_rotation(rotation, hflip=mirror)
            if cover_art:
                stream.disposition = Disposition.attached_pic
            converted, reformatter = [], av.video.reformatter.VideoReformatter()
            for time, rgb in frames:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
                frame = reformatter.reformat(frame, format=pixel_format, threads=1, **color)
                frame.pts, frame.time_base = round(time / codec.time_base), codec.time_base
                converted.append(frame)
            inputs.append((stream, converted))
        if samples is not None:
            for track in samples if isinstance(samples, list) else [samples]:
                channels = np.outer(track, gains) if track.ndim == 1 else track
                stream = container.add_stream(audio_codec, sample_rate, layout=layout)
                stream.codec_context.bit_rate = 96_000 * channels.shape[1]
                interleaved = channels.astype(np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(interleaved, "flt", layout)
                frame.sample_rate, frame.pts = SAMPLE_RATE, 0
                frame.time_base = Fraction(1, SAMPLE_RATE)
                inputs.append((stream, [frame]))
        packets = [
            packet
            for stream, stream_frames in inputs
            for frame in [*stream_frames, None]
            for packet in stream.encode(frame)
        ]
        packets.sort(key=lambda packet: (packet.dts or 0) * packet.time_base)
        container.mux([packet for packet in map(filter_packet, packets) if packet is not None])
    return path


def reencode_clip(filename, source, directory, *, transform=None, has_audio=True, **settings):
    """`transform` maps the source's [(time, rgb)] to the frames to encode."""
    frames, samples = decode_clip(source)
    frames = transform(frames) if transform else frames
    path = Path(directory) / filename
    return encode_clip(path, frames, samples if has_audio else None, **settings)


def map_frames(function):
    return lambda frames: [(time, function(rgb)) for time, rgb in frames]


def scale_frames(x_scale, y_scale):
    def scale_frame(rgb):
        size = 2 * round(rgb.shape[1] * x_scale / 2), 2 * round(rgb.shape[0] * y_scale / 2)
        return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)

    return map_frames(scale_frame)


def rotate_frames(quarter_turns):
    return map_frames(lambda rgb: np.rot90(rgb, quarter_turns))


def resample_frames(frames, frame_rate):
    times = np.array([time for time, _ in frames])
    output_times = np.arange(int(times[-1] * frame_rate) + 1) / frame_rate
    return [(time, frames[np.abs(times - time).argmin()][1]) for time in output_times]


def drop_frames(frames):
    return [frame for index, frame in enumerate(frames) if index % 11 not in (3, 4, 8)]


def corrupt_packet(packet):
    """Replace a frame near the end of each group of pictures with random bytes."""
    if packet.stream.type == "video" and round(packet.pts * packet.time_base * 25) % 25 == 23:
        packet.update(np.random.default_rng(0).bytes(packet.size))
    return packet


def write_changing_size(source, directory):
    """Concatenate two transport streams, the second with smaller frames."""
    frames, samples = decode_clip(source)
    middle = len(frames) // 2
    path = Path(directory) / "changing-size.ts"

    def encode_half(half_frames, is_first_half):
        def filter_packet(packet):
            is_early = packet.pts * packet.time_base < frames[middle][0]
            return packet if packet.stream.type == "video" or is_early == is_first_half else None

        options = {"avoid_negative_ts": "disabled", "output_ts_offset": "1"}
        encode_clip(path, half_frames, samples, filter_packet=filter_packet, options=options)
        return path.read_bytes()

    smaller_frames = scale_frames(0.75, 0.75)(frames[middle:])
    path.write_bytes(encode_half(frames[:middle], True) + encode_half(smaller_frames, False))
    return path


def define_form(filename, **settings):
    return partial(reencode_clip, filename, **settings)


FORMS = {
    "rotated 90": define_form("r90.mov", transform=rotate_frames(1), rotation=-90),
    "rotated 180": define_form("r180.mov", transform=rotate_frames(2), rotation=180),
    "rotated 270": define_form("r270.mp4", transform=rotate_frames(-1), rotation=90),
    "mirrored": define_form("mirrored.mp4", transform=map_frames(np.fliplr), mirror=True),
    "variable frame rate": define_form("variable.mp4", transform=drop_frames, variable_rate=True),
    "60 fps": define_form(
        "60.mp4", transform=partial(resample_frames, frame_rate=60), frame_rate=60
    ),
    "webm with no duration": define_form(
        "live.webm", video_codec="libvpx", audio_codec="libopus", live=True
    ),
    "10-bit hevc": define_form(
        "hevc.mp4", video_codec="libx265", pixel_format="yuv420p10le", color_space=BT2020
    ),
    "full-range bt709": define_form("bt709.mkv", color_space=BT709, full_range=True),
    "non-square pixels": define_form(
        "wide.mp4", transform=scale_frames(0.75, 1), pixel_aspect_ratio=Fraction(4, 3)
    ),
    "8 kHz": define_form("8k.mov", audio_codec="pcm_s16le", sample_rate=8_000),
    "44.1 kHz": define_form("44k.mp4", sample_rate=44_100),
    "96 kHz": define_form("96k.mkv", audio_codec="flac", sample_rate=96_000),
    "silent channel": define_form("silent.mp4", layout="stereo", gains=(0, 1)),
    "inverted channel": define_form("inverted.mp4", layout="stereo", gains=(1, -1)),
    "5.1 channels": define_form(
        "surround.mkv", audio_codec="flac", layout="5.1", gains=(0, 0, 1, 0, 0, 0)
    ),
    "corrupt frames": define_form("corrupt.mp4", filter_packet=corrupt_packet),
    "changing size": write_changing_size,
    "avi": define_form("reordered.avi", audio_codec="pcm_s16le"),
    "mpeg-1": define_form(
        "old.mpg", video_codec="mpeg1video", audio_codec="mp2", sample_rate=44_100
    ),
    "flv": define_form("old.flv", video_codec="flv", audio_codec="libmp3lame", sample_rate=44_100),
    "protocol-like file name": define_form("concat:10%d 100%.mp4"),
    "video only": define_form("mute.mp4", has_audio=False),
    "audio only": define_form("audio.wav", transform=lambda frames: [], audio_codec="pcm_s16le"),
    "audio with cover art": define_form(
        "cover.mp3",
        transform=lambda frames: frames[:1],
        video_codec="png",
        pixel_format="rgb24",
        cover_art=True,
        audio_codec="libmp3lame",
    ),
}
AUDIO_ONLY_FORMS = {"audio only", "audio with cover art"}
VIDEO_ONLY_FORMS = {"video only"}
