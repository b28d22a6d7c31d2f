"""Seeded truncated and bit-flipped copies of a file."""

import numpy as np


def write_corrupted_copies(data, path, count, header_bytes=2000, max_flips=20):
    """Write each copy to `path` in turn: truncated, flipped in the header, or flipped anywhere."""
    rng = np.random.default_rng(0)
    for index in range(count):
        copy = np.frombuffer(data, np.uint8).copy()
        if index % 3 == 0:
            copy = copy[: rng.integers(len(copy))]
        else:
            limit = min(header_bytes, len(copy)) if index % 3 == 1 else len(copy)
            offsets = rng.integers(limit, size=rng.integers(1, max_flips))
            copy[offsets] ^= (1 << rng.integers(8, size=len(offsets))).astype(np.uint8)
        path.write_bytes(copy.tobytes())
        yield path
