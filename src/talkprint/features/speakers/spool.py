"""Random access to a recording's audio in constant memory."""

import tempfile
from typing import Self

import numpy as np

from talkprint.media import SAMPLE_RATE, Sound

MAX_MEMORY_BYTES = 16 << 20
SAMPLE_TYPE = np.dtype(np.float16)  # unlike 16-bit PCM, it neither clips nor loses a low level


class AudioSpool:
    """Samples from time 0. Past `MAX_MEMORY_BYTES` they move to an unlinked temporary file."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES)
        self.sample_count = 0
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    @property
    def duration(self) -> float:
        return self.sample_count / SAMPLE_RATE

    def append(self, block: Sound) -> None:
        """Write `block` at its time. Audio that starts late is preceded by silence."""
        start = round(block.time * SAMPLE_RATE)
        self._file.seek(start * SAMPLE_TYPE.itemsize)
        self._file.write(block.samples.astype(SAMPLE_TYPE).tobytes())
        self.sample_count = start + len(block.samples)

    def read_samples(self, start: float, end: float) -> np.ndarray:
        """Return the float32 samples from `start` to `end` seconds, clipped to the recording."""
        first, last = max(round(start * SAMPLE_RATE), 0), round(end * SAMPLE_RATE)
        self._file.seek(first * SAMPLE_TYPE.itemsize)
        data = self._file.read(max(last - first, 0) * SAMPLE_TYPE.itemsize)
        return np.frombuffer(data, SAMPLE_TYPE).astype(np.float32)
