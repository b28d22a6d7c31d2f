"""Filter bank energies and cepstra."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from talkprint.core.filter_banks import (
    MEL_BREAK_HZ,
    build_triangular_filters,
    compute_power_spectra,
)
from talkprint.features.streams import Stream
from talkprint.media import SAMPLE_RATE, Sound

RELATIVE_FLOOR = 1e-5  # times the mean energy, which makes the features invariant to gain
_MAX_BLOCK_GAP_SECONDS = 0.01  # after a longer gap between blocks, framing restarts


@dataclass(frozen=True)
class FilterBankConfig:
    """Triangular filters, spaced linearly below `break_hz` and logarithmically above."""

    count: int
    break_hz: float = MEL_BREAK_HZ


@cache
def build_filters(config: FilterBankConfig) -> np.ndarray:
    """Return the filter weights (FFT bins, bands)."""
    return build_triangular_filters(config.count, break_hz=config.break_hz)


class FilterBank:
    """Computes the band energies of consecutive audio blocks, for several banks of one STFT."""

    def __init__(self, frame_ms: int, hop_ms: int, banks: dict[str, FilterBankConfig]) -> None:
        self._window = np.hamming(frame_ms * SAMPLE_RATE // 1000).astype(np.float32)
        self._hop_samples = hop_ms * SAMPLE_RATE // 1000
        self._filters = {name: build_filters(config) for name, config in banks.items()}
        self._energies: dict[str, list[np.ndarray]] = {name: [] for name in banks}
        self._times: list[np.ndarray] = []
        self._buffer = np.zeros(1, np.float32)  # starts one sample before the next frame
        self._expected_time = -np.inf  # of the next block

    def add(self, sound: Sound) -> None:
        """Process the next block."""
        is_contiguous = sound.time - self._expected_time < _MAX_BLOCK_GAP_SECONDS
        history = self._buffer if is_contiguous else np.zeros(1, np.float32)
        samples = self._buffer = np.concatenate([history, sound.samples])
        self._expected_time = sound.time + len(sound.samples) / SAMPLE_RATE
        if len(samples) <= len(self._window):
            return
        power = compute_power_spectra(samples, self._window, self._hop_samples)
        for name, filters in self._filters.items():
            self._energies[name].append(power @ filters)
        starts = np.arange(len(power)) * self._hop_samples + 1 - len(history)
        self._times.append(sound.time + (starts + len(self._window) / 2) / SAMPLE_RATE)
        self._buffer = samples[len(power) * self._hop_samples :]

    def pop_energies(self) -> dict[str, Stream]:
        """Return and forget each bank's energies (T, bands) at the frame centers; {} if T is 0."""
        if not self._times:
            return {}
        times, streams = np.concatenate(self._times), {}
        self._times.clear()
        for name, blocks in self._energies.items():
            streams[name] = Stream(times, np.concatenate(blocks))
            blocks.clear()
        return streams

    def finish(self) -> dict[str, Stream]:
        """Return `pop_energies` as logarithms, floored relative to the mean of all frames."""
        return {
            name: Stream(stream.times, compute_floored_log(stream.values, stream.values.mean()))
            for name, stream in self.pop_energies().items()
        }


def compute_floored_log(energies: np.ndarray, mean_energy: float) -> np.ndarray:
    """Return log(`energies` + RELATIVE_FLOOR * `mean_energy`)."""
    floored = energies + np.float32(RELATIVE_FLOOR * mean_energy + 1e-20)
    return np.log(floored, out=floored)


@cache
def build_dct_basis(row_count: int, band_count: int) -> np.ndarray:
    """Return the first rows of the orthonormal DCT-II: (row_count, band_count)."""
    basis = np.cos(np.outer(np.arange(row_count), np.arange(band_count) + 0.5) * np.pi / band_count)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def compute_cepstra(log_energies: np.ndarray, count: int) -> np.ndarray:
    """Return the coefficients c1 to c`count` (T, count) of `log_energies` (T, bands)."""
    return log_energies @ build_dct_basis(count + 1, log_energies.shape[1])[1:].T


def compute_log_energy(log_energies: np.ndarray) -> np.ndarray:
    """Return the log of the summed band energies (T,) of `log_energies` (T, bands)."""
    return np.log(np.exp(log_energies).sum(axis=1))
