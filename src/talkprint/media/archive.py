"""Precomputed features in .npz archives."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from talkprint.media import limits
from talkprint.media.errors import MediaError, MediaErrorCause

_RATE_KEYS = {"mfcc": "audio_rate", "mouth": "video_rate", "lips": "video_rate"}
_DEFAULT_RATES_HZ = {"audio_rate": 50.0, "video_rate": 25.0}
_MAX_RATE_HZ = 1000
_MAX_MAGNITUDE = 1e15  # its square still fits float32


class _CheckedArchive(NpzFile):
    """Reads each member to its end. NumPy may stop earlier, which skips the CRC check."""

    def __getitem__(self, key: str) -> np.ndarray:
        assert self.zip
        return np.load(io.BytesIO(self.zip.read(f"{key}.npy")), allow_pickle=False)


def list_utterances(path: str | os.PathLike[str]) -> list[str]:
    """Return the distinct key prefixes of an archive, in order. An unprefixed key gives "".

    Raises MediaError if the archive is unreadable or has no feature arrays.
    """
    with _open_archive(os.fsdecode(path), path) as archive:
        keys = [key.rpartition("_") for key in archive.files]
    if prefixes := list(dict.fromkeys(prefix for prefix, _, kind in keys if kind in _RATE_KEYS)):
        return prefixes
    raise MediaError(
        f"{os.fsdecode(path)}: the archive has no features. "
        "Name its arrays <utterance>_mfcc, <utterance>_mouth or <utterance>_lips.",
        MediaErrorCause.EMPTY,
    )


def load_utterance(name: str, path: str | os.PathLike[str], prefix: str) -> dict[str, np.ndarray]:
    """Implement `FeatureArrays.load`. `name` is the clip's name, for error messages."""
    key_prefix = f"{prefix}_" if prefix else ""
    with _open_archive(name, path) as archive:
        arrays = {
            kind: archive[key_prefix + kind] for kind in _RATE_KEYS if key_prefix + kind in archive
        }
        rates = {
            key: archive.get(key_prefix + key, archive.get(key, default))
            for key, default in _DEFAULT_RATES_HZ.items()
        }
    if not arrays:
        keys = ", ".join(key_prefix + kind for kind in _RATE_KEYS)
        raise MediaError(
            f"{name}: the archive has none of the keys {keys}. Save the features under those keys.",
            MediaErrorCause.EMPTY,
        )
    result = {key: _parse_rate(name, key, np.asarray(rate)) for key, rate in rates.items()}
    for kind, array in arrays.items():
        parse = _parse_images if kind == "mouth" else _parse_vectors
        result[kind] = parse(name, kind, np.asarray(array))
        limits.check_duration(name, len(result[kind]) / float(result[_RATE_KEYS[kind]]))
    return result


@contextmanager
def _open_archive(name: str, path: str | os.PathLike[str]) -> Iterator[NpzFile]:
    if not Path(path).is_file():
        raise MediaError(f"{name}: no such file. Check the path.", MediaErrorCause.NOT_FOUND)
    try:
        with Path(path).open("rb") as file, _CheckedArchive(file) as archive:
            yield archive
    except Exception as error:  # the only base class of zipfile's, zlib's and NumPy's errors
        raise MediaError(
            f"{name}: the archive cannot be read ({error}). Save numeric arrays with numpy.savez.",
            MediaErrorCause.UNREADABLE,
        ) from error


def _is_in_range(array: np.ndarray, minimum: float, maximum: float) -> bool:
    is_numeric = array.size > 0 and array.dtype.kind in "iuf"
    return is_numeric and minimum <= float(array.min()) and float(array.max()) <= maximum


def _parse_rate(name: str, key: str, rate: np.ndarray) -> np.ndarray:
    if rate.size != 1 or not _is_in_range(rate, 1, _MAX_RATE_HZ):
        raise MediaError(
            f"{name}: {key} must be one number from 1 to {_MAX_RATE_HZ} frames per second, "
            f"got {rate}.",
            MediaErrorCause.INVALID_RATE,
        )
    return rate.astype(float).reshape(())


def _parse_vectors(name: str, kind: str, array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or not _is_in_range(array, -_MAX_MAGNITUDE, _MAX_MAGNITUDE):
        raise MediaError(
            f"{name}: {kind} must have the shape (frames, dimensions) and no NaN, infinity or "
            f"magnitude above {_MAX_MAGNITUDE:g}, got {array.dtype} of shape {array.shape}.",
            MediaErrorCause.INVALID_ARRAY,
        )
    return array.astype(np.float32)


def _parse_images(name: str, kind: str, array: np.ndarray) -> np.ndarray:
    if array.ndim < 3 or array.shape[3:] not in ((), (3,)) or not _is_in_range(array, 0, 255):
        raise MediaError(
            f"{name}: {kind} must have the shape (frames, height, width[, 3]) and values from "
            f"0 to 255, got {array.dtype} of shape {array.shape}.",
            MediaErrorCause.INVALID_ARRAY,
        )
    if array.dtype.kind == "f":
        array = np.rint(array * 255 if array.max() <= 1 else array)
    return array.astype(np.uint8)
