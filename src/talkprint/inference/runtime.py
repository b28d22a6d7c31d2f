"""Loads ONNX files into ONNX Runtime, with its telemetry off."""

import hashlib
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from talkprint.errors import ModelError

logger = logging.getLogger(__name__)

RUNTIME_REQUIREMENT = (
    f"The networks need onnxruntime, which is not installed for Python {sys.version_info.major}."
    f"{sys.version_info.minor}: install talkprint on Python 3.14, which includes it."
)


@dataclass(frozen=True)
class ModelFile:
    """An ONNX file. It holds no session, so it can be sent to workers, which load it on use."""

    path: Path
    sha256: str

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Hash the file. Raises ModelError if it cannot be read."""
        try:
            with path.open("rb") as file:
                return cls(path.absolute(), hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}. Check the file, or remove it.") from error

    def get_session(self) -> Any:
        """Return this process's single-threaded InferenceSession, which threads may share."""
        return _create_session(self, os.getpid())

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn any exception of a runtime into a ModelError that names this file."""
        try:
            yield
        except Exception as error:  # ONNX Runtime's and OpenCV's errors have no other common base
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise ModelError(
                f"{self.path}: it cannot be run: {cause}. Replace it, or remove it."
            ) from error


def is_runtime_installed() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def import_runtime() -> ModuleType:
    """Return the onnxruntime module. Raises ModelError if it is not installed."""
    # On import, it otherwise writes a device id and starts sending events to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelError(RUNTIME_REQUIREMENT) from error
    onnxruntime.disable_telemetry_events()  # for a program that had already imported it
    return onnxruntime


@lru_cache(maxsize=8)
def _create_session(file: ModelFile, process_id: int) -> Any:
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    logger.debug("Loading %s", file.path)
    with file.translate_errors():
        # The fallback would only print to stdout, and retry the same provider.
        providers = ["CPUExecutionProvider"]
        return runtime.InferenceSession(file.path, options, providers, enable_fallback=False)
