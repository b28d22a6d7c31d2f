"""Byte access to a clip's file. Python opens it, so FFmpeg never receives a path or a URL."""

import hashlib
import io
import os
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from talkprint.media.clip import Clip, ClipLike, Excerpt, FeatureArrays, get_clip_name
from talkprint.media.errors import MediaError, MediaErrorCause
from talkprint.media.limits import MAX_PIPED_BYTES

_CHUNK_BYTES = 1 << 20
_MAX_IN_MEMORY_SPOOL_BYTES = 32 << 20


class ByteSource:
    """A seekable reader with its own position, so that threads can share one open file."""

    def __init__(self, name: str, file: IO[bytes], lock: threading.Lock | None = None) -> None:
        self._name, self._file, self._lock = name, file, lock or threading.Lock()
        self._position = 0
        with self._lock:
            file.seek(0, io.SEEK_END)
            self.size = file.tell()

    def copy(self) -> ByteSource:
        """Return another reader of the same file, at position 0."""
        return ByteSource(self._name, self._file, self._lock)

    def read(self, byte_count: int) -> bytes:
        if self._position >= self.size:
            return b""
        try:
            with self._lock:
                self._file.seek(self._position)
                chunk = self._file.read(byte_count)
        except (OSError, ValueError) as error:
            raise build_read_error(self._name, error) from error
        self._position += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


@dataclass
class _SharedFileState:
    """The state shared by all readers of one open file."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    spool: IO[bytes] | None = None


_shared_states: weakref.WeakKeyDictionary[BinaryIO, _SharedFileState] = weakref.WeakKeyDictionary()


@contextmanager
def open_source(
    clip: str | os.PathLike[str] | BinaryIO | Excerpt | FeatureArrays,
) -> Iterator[ByteSource]:
    """Open the whole file of `clip`, at position 0. A file that was open is left open.

    Raises MediaError if it is missing, unreadable, empty or not a regular file.
    """
    name = get_clip_name(clip)
    file = clip.path if isinstance(clip, Excerpt | FeatureArrays) else clip
    with ExitStack() as stack:
        try:
            if isinstance(file, str | os.PathLike):
                source = ByteSource(name, stack.enter_context(_open_path(name, file)))
            else:
                source = _wrap_open_file(name, file)
        except (OSError, ValueError) as error:
            raise build_read_error(name, error) from error
        if not source.size:
            raise MediaError(
                f"{name}: the file is empty. Record or copy it again.", MediaErrorCause.EMPTY
            )
        yield source


def compute_digest(clip: ClipLike) -> str:
    """Return the hexadecimal SHA-256 of the clip's content, independent of its name.

    Raises ClipError if the clip cannot be read.
    """
    digest = hashlib.sha256()
    if isinstance(clip, FeatureArrays):
        for kind, values in clip.load().items():
            digest.update(f"{kind} {values.shape}".encode() + values.tobytes())
        return digest.hexdigest()
    if isinstance(clip, Clip):
        for array, rate in (clip.audio, clip.sample_rate), (clip.frames, clip.frame_rate):
            if array is not None and rate is not None:
                digest.update(f"{array.dtype.str} {array.shape} {float(rate)}".encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
    with open_source(clip) as source:
        while chunk := source.read(_CHUNK_BYTES):
            digest.update(chunk)
    if isinstance(clip, Excerpt):
        digest.update(f"{float(clip.start)} {float(clip.end)}".encode())
        digest.update(b"" if clip.channel is None else f" {clip.channel}".encode())
    return digest.hexdigest()


def check_binary_file(name: str, file: object) -> None:
    """Raise MediaError unless `file` is a file object in binary mode."""
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
        raise MediaError(
            f"{name}: an object of type {type(file).__name__} is not a clip. "
            "Pass a path, a file opened with 'rb', or arrays in a talkprint.Clip.",
            MediaErrorCause.NOT_A_FILE,
        )


def build_read_error(name: str, error: Exception) -> MediaError:
    reason = getattr(error, "strerror", None) or error
    return MediaError(
        f"{name}: the file cannot be read ({reason}). Check the file and its permissions.",
        MediaErrorCause.UNREADABLE,
    )


def _open_path(name: str, path: str | os.PathLike[str]) -> BinaryIO:
    try:
        mode = Path(path).stat().st_mode
    except FileNotFoundError as error:
        remedy = "Download it first: URLs are never opened" if "://" in name else "Check the path"
        raise MediaError(f"{name}: no such file. {remedy}.", MediaErrorCause.NOT_FOUND) from error
    if not stat.S_ISREG(mode):
        file_type = "a directory" if stat.S_ISDIR(mode) else "a pipe or a device"
        raise MediaError(
            f"{name}: this is {file_type}. Pass a video or audio file.", MediaErrorCause.NOT_A_FILE
        )
    return Path(path).open("rb")


def _wrap_open_file(name: str, file: BinaryIO) -> ByteSource:
    check_binary_file(name, file)
    state = _shared_states.setdefault(file, _SharedFileState())
    if hasattr(file, "seekable") and file.seekable():
        return ByteSource(name, file, state.lock)
    # MP4 requires seeking, and a pipe can be read only once: spool it for the pipe's lifetime.
    with state.lock:
        if state.spool is None:
            state.spool = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_SPOOL_BYTES)  # noqa: SIM115
            weakref.finalize(file, state.spool.close)
        size = state.spool.seek(0, io.SEEK_END)
        while size <= MAX_PIPED_BYTES and not getattr(file, "closed", False):
            if not (chunk := file.read(_CHUNK_BYTES)):
                break
            size += state.spool.write(chunk)
    if size > MAX_PIPED_BYTES:
        raise MediaError(
            f"{name}: the stream exceeds the limit of {MAX_PIPED_BYTES >> 30} GiB. "
            "Save it as a file.",
            MediaErrorCause.PIPE_SIZE_LIMIT,
        )
    return ByteSource(name, state.spool, state.lock)
