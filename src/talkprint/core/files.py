"""Atomic file output: other processes see a file complete, or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` unless the block raises.

    `mode` is the file's permissions before the umask. Raises OSError, naming `path`.
    """
    temporary_path = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
        temporary_path.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Write a private file (mode 0600), creating its directory (mode 0700). Raises OSError."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open_atomically(path, 0o600) as file:
        file.write(data)
