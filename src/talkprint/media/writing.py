"""Encoding of videos and images."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from talkprint.core.files import open_atomically
from talkprint.errors import TalkprintError
from talkprint.media.audio import SAMPLE_RATE, split_audio_frames
from talkprint.media.clip import Clip, is_image_array

_H264_OPTIONS = {"crf": "18", "preset": "veryfast"}
_MIN_FRAME_RATE_HZ = 0.001


def write_video(
    path: str | os.PathLike[str],
    frames: Iterable[np.ndarray],
    frame_rate: float,
    audio: np.ndarray | None = None,
) -> None:
    """Write an MP4 file atomically, one frame at a time.

    frames: each (height, width, 3) RGB or (height, width) grayscale, uint8. An odd dimension is
        padded by one pixel, and later frames are scaled to the size of the first.
    audio: (samples,) at SAMPLE_RATE.
    Raises TalkprintError if an argument is invalid or the file cannot be written.
    """
    if not (math.isfinite(frame_rate) and frame_rate >= _MIN_FRAME_RATE_HZ):
        raise TalkprintError(
            f"{path}: frame_rate must be at least {_MIN_FRAME_RATE_HZ}, got {frame_rate}."
        )
    rate = Fraction(float(frame_rate)).limit_denominator(1001)
    audio_frames: Iterator[av.AudioFrame] = iter(())
    if audio is not None:
        Clip(audio=audio, sample_rate=SAMPLE_RATE, name=str(path))  # validates the samples
        audio_frames = split_audio_frames(audio, SAMPLE_RATE)
    video_frames = (_build_padded_frame(path, pixels) for pixels in frames)
    if (first_frame := next(video_frames, None)) is None:
        raise TalkprintError(f"{path}: frames is empty. Pass at least one frame.")
    width, height = first_frame.width, first_frame.height

    with _open_output(path) as file, av.open(file, "w", format="mp4") as container:
        video_stream = container.add_stream("libx264", rate, _H264_OPTIONS)
        codec = video_stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.colorspace, codec.color_range = Colorspace.ITU601, ColorRange.MPEG
        codec.thread_count = 1
        if audio is not None:
            audio_stream = container.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=64_000)

        def write_audio(seconds: int | None) -> None:
            for audio_frame in itertools.islice(audio_frames, seconds):
                container.mux(audio_stream.encode(audio_frame))

        reformatter = VideoReformatter()
        for index, rgb_frame in enumerate(itertools.chain([first_frame], video_frames)):
            write_audio(math.ceil((index + 1) / rate) - math.ceil(index / rate))
            frame = reformatter.reformat(rgb_frame, width, height, "yuv420p", threads=1)
            frame.pts, frame.time_base = index, 1 / rate
            container.mux(video_stream.encode(frame))
        container.mux(video_stream.encode(None))
        if audio is not None:
            write_audio(None)
            container.mux(audio_stream.encode(None))


def write_image(path: str | os.PathLike[str], rgb: np.ndarray) -> None:
    """Write a uint8 image (height, width[, 3]) atomically, in the format of the path's suffix.

    Raises TalkprintError if the array or the suffix is invalid or the file cannot be written.
    """
    bgr, suffix = cv2.cvtColor(_convert_to_rgb(path, rgb), cv2.COLOR_RGB2BGR), Path(path).suffix
    try:
        is_encoded, encoded = cv2.imencode(suffix, bgr)
    except cv2.error:
        is_encoded = False
    if not is_encoded:
        raise TalkprintError(f"{path}: the suffix {suffix!r} is not an image format. Use .png.")
    with _open_output(path) as file:
        file.write(encoded.tobytes())


def _convert_to_rgb(path: str | os.PathLike[str], pixels: np.ndarray) -> np.ndarray:
    if not is_image_array(pixels):
        raise TalkprintError(
            f"{path}: an image must be uint8 of shape (height, width, 3) or (height, width), "
            f"got {pixels.dtype} of shape {pixels.shape}."
        )
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def _build_padded_frame(path: str | os.PathLike[str], pixels: np.ndarray) -> av.VideoFrame:
    """Return an RGB frame with even dimensions, which 4:2:0 subsampling requires."""
    rgb = _convert_to_rgb(path, pixels)
    padded = cv2.copyMakeBorder(rgb, 0, rgb.shape[0] % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
    return av.VideoFrame.from_ndarray(np.asarray(padded, np.uint8), "rgb24")


@contextmanager
def _open_output(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` on success."""
    try:
        with open_atomically(Path(path)) as file:
            yield file
    except (OSError, av.FFmpegError) as error:
        raise TalkprintError(
            f"{path}: the file cannot be written ({error.strerror}). "
            "Check that its directory exists, is writable and has free space."
        ) from error
