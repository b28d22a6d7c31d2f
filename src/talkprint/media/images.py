"""Decoding of still images: JPEG, PNG and WebP."""

import os
import re
from contextlib import suppress
from typing import BinaryIO, cast

import av

from talkprint.media.clip import Clip, ClipLike, Excerpt, FeatureArrays, get_clip_name
from talkprint.media.container import DECODER_OPTIONS, open_container
from talkprint.media.decoders import check_frame_size_error, configure_codec
from talkprint.media.errors import MediaError, MediaErrorCause
from talkprint.media.source import ByteSource, open_source
from talkprint.media.video_frame import FrameConverter, VideoFrame

_SIGNATURES = {  # by demuxer
    "jpeg_pipe": re.compile(rb"\xff\xd8\xff"),
    "png_pipe": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "webp_pipe": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


def is_image(clip: ClipLike) -> bool:
    """Return whether `clip` is a file for `read_image`, by content. Decodes nothing.

    Raises ClipError if the file cannot be opened.
    """
    if isinstance(clip, Clip | Excerpt | FeatureArrays):
        return False
    with open_source(clip) as source:
        if _detect_image_format(source) is None:
            return False
        with suppress(MediaError), open_container(get_clip_name(clip), source):
            return False  # raw MJPEG video begins with a JPEG
        return True


def read_image(file: str | os.PathLike[str] | BinaryIO) -> VideoFrame:
    """Return a JPEG, PNG or WebP image as a frame at time 0, with its EXIF orientation applied.

    Raises ClipError if the file is of another format, corrupt, or larger than MAX_PIXELS.
    """
    name = get_clip_name(file)
    with open_source(file) as source:
        if (format_name := _detect_image_format(source)) is None:
            raise MediaError(
                f"{name}: this is not a JPEG, PNG or WebP image. Convert it to one of these.",
                MediaErrorCause.UNSUPPORTED_FORMAT,
            )
        with (
            suppress(av.FFmpegError),
            av.open(cast(BinaryIO, source), "r", format_name, DECODER_OPTIONS) as container,
        ):
            stream = container.streams.video[0]
            configure_codec(stream).options["err_detect"] = "explode"  # no partial images
            try:
                for frame in container.decode(stream):
                    return FrameConverter(name, 1.0).convert_frame(frame, 0.0)
            except av.FFmpegError as error:
                check_frame_size_error(name, stream, error)
    raise MediaError(
        f"{name}: the image cannot be decoded: it is corrupt, truncated or larger than 8K. "
        "Copy it again, or scale it down.",
        MediaErrorCause.UNDECODABLE,
    )


def _detect_image_format(source: ByteSource) -> str | None:
    header = source.copy().read(12)
    return next((name for name, pattern in _SIGNATURES.items() if pattern.match(header)), None)
