"""Named arrays, the one form in which model parameters are passed and serialized."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from safetensors.numpy import load, save

type Tensors = dict[str, np.ndarray]
type TensorGroups = dict[str, Tensors]

CHECKSUM_BYTES = 4


class CorruptDataError(ValueError):
    """Stored bytes fail their checksum, or contradict other stored data."""


def serialize_tensors(groups: Mapping[str, Tensors]) -> bytes:
    """Return safetensors bytes followed by their CRC-32. Equal arrays give equal bytes."""
    body = save(
        {
            f"{group}/{name}": np.asarray(array, order="C")
            for group, tensors in groups.items()
            for name, array in tensors.items()
        }
    )
    return body + zlib.crc32(body).to_bytes(CHECKSUM_BYTES)


def deserialize_tensors(data: bytes) -> TensorGroups:
    """Invert `serialize_tensors`, without running any code. Raises CorruptDataError."""
    body, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
    if not body or zlib.crc32(body).to_bytes(CHECKSUM_BYTES) != checksum:
        raise CorruptDataError(f"checksum mismatch in {len(data)} bytes")
    groups: TensorGroups = {}
    for key, array in sorted(load(body).items()):
        group, name = key.rsplit("/", 1)
        groups.setdefault(group, {})[name] = array
    return groups


def encode_json(value: object) -> np.ndarray:
    """Return a JSON value as a uint8 array."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def decode_json(array: np.ndarray) -> Any:
    """Invert `encode_json`."""
    return json.loads(array.tobytes())


def upcast_tensors(tensors: Tensors) -> Tensors:
    """Convert float16 arrays, which are for storage only, to float32."""
    return {k: a.astype(np.float32) if a.dtype == np.float16 else a for k, a in tensors.items()}


def stack_tensors(items: Sequence[Tensors]) -> Tensors:
    """Stack items with equal keys and shapes along a new first axis, and upcast them."""
    return upcast_tensors({name: np.stack([item[name] for item in items]) for name in items[0]})


def subsample_uniformly(items: Sequence | np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` items, evenly spaced from the first to the last."""
    rows = np.asarray(items)
    if len(rows) <= max_count:
        return rows
    return rows[np.linspace(0, len(rows) - 1, max_count).astype(int)]


def add_prefix[Value](prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
    """Rename each key to `prefix.key`."""
    return {f"{prefix}.{name}": value for name, value in values.items()}


def select_prefix[Value](prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
    """Invert `add_prefix`, dropping the keys that lack the prefix."""
    start = f"{prefix}."
    return {k.removeprefix(start): value for k, value in values.items() if k.startswith(start)}


def flatten_tensors(items: Sequence[Tensors]) -> Tensors:
    """Merge items of any shapes into one, prefixing each key with its item's index."""
    return {f"{i}.{name}": array for i, item in enumerate(items) for name, array in item.items()}


def unflatten_tensors(tensors: Tensors) -> list[Tensors]:
    """Invert `flatten_tensors`."""
    items: dict[int, Tensors] = {}
    for key, array in tensors.items():
        index, name = key.split(".", 1)
        items.setdefault(int(index), {})[name] = array
    return [items[index] for index in sorted(items)]
