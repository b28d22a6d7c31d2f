"""Analyses of recordings on disk. They hold voices and faces, so they are private and bounded."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from talkprint.core.files import write_atomically
from talkprint.core.tensors import (
    CorruptDataError,
    TensorGroups,
    deserialize_tensors,
    serialize_tensors,
)

logger = logging.getLogger(__name__)

DEFAULT_MAX_BYTES = 2 << 30
ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.analysis")


class AnalysisCache:
    """Entries are readable by their owner only. The least recently used are evicted first.

    directory: by default `analyses` in $TALKPRINT_CACHE, or else in the user's cache directory.
    """

    def __init__(self, directory: Path | None = None, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        root = Path(os.environ.get("TALKPRINT_CACHE") or user_cache_path("talkprint"))
        self.directory, self.max_bytes = Path(directory or root / "analyses"), max_bytes

    def load_entry(self, key: str) -> TensorGroups | None:
        """Return the entry of `key`, or None if it is missing or corrupt."""
        path = self._get_path(key)
        try:
            groups = deserialize_tensors(path.read_bytes())
        except OSError, CorruptDataError:
            return None
        with suppress(OSError):  # a read-only cache still serves its entries
            os.utime(path)
        return groups

    def store_entry(self, key: str, groups: TensorGroups) -> None:
        """Write an entry. A failure is logged, because the analysis itself is still valid."""
        try:
            write_atomically(self._get_path(key), serialize_tensors(groups))
            entries = self._list_entries()
            excess_bytes = sum(status.st_size for _, status in entries) - self.max_bytes
            for path, status in sorted(entries, key=lambda entry: entry[1].st_mtime_ns):
                if excess_bytes > 0:
                    path.unlink(missing_ok=True)
                    excess_bytes -= status.st_size
        except OSError as error:
            logger.warning(
                "Cannot write the analysis cache %s (%s). Set TALKPRINT_CACHE to a writable "
                "directory.",
                self.directory,
                error.strerror,
            )

    def get_usage(self) -> tuple[int, int]:
        """Return the entry count and the size in bytes."""
        entries = self._list_entries()
        return len(entries), sum(status.st_size for _, status in entries)

    def clear(self) -> int:
        """Remove every entry, and no other file. Return the entry count."""
        entries = self._list_entries()
        for path, _ in entries:
            path.unlink(missing_ok=True)
        return len(entries)

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{hashlib.sha256(key.encode()).hexdigest()}.analysis"

    def _list_entries(self) -> Sequence[tuple[Path, os.stat_result]]:
        entries = []
        for path in self.directory.glob("*.analysis"):
            if ENTRY_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):  # another process evicted it
                    entries.append((path, path.stat()))
        return entries
