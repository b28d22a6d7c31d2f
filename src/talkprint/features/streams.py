"""Feature streams: values over time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

WINDOW_SECONDS = 0.25
"""Scores and weights over time are reported for windows of this length, starting at time 0."""


@dataclass(frozen=True, eq=False)
class Stream:
    """`values` (T, ...) at increasing `times` (T,), in seconds."""

    times: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, indices: np.ndarray | slice) -> Stream:
        return Stream(self.times[indices], self.values[indices])

    @staticmethod
    def concatenate(parts: Sequence[Stream]) -> Stream:
        times, values = zip(*((part.times, part.values) for part in parts), strict=True)
        return Stream(np.concatenate(times), np.concatenate(values))

    @property
    def seconds(self) -> float:
        """The duration that the frames cover, excluding gaps."""
        return len(self) * float(np.median(np.diff(self.times))) if len(self) > 1 else 0.0

    def crop(self, start: float, end: float) -> Stream:
        """Return the frames with `start` <= time < `end`."""
        return self[slice(*np.searchsorted(self.times, [start, end]))]

    def find_nearest(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the frame nearest to each of `times`."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)

    def sample_at(self, times: np.ndarray) -> np.ndarray:
        """Return the values at `times`, by nearest-neighbor resampling."""
        return self.values[self.find_nearest(times)]


@dataclass(frozen=True)
class SubsamplingPolicy:
    """Analyzes the first period of a clip in full, and then the start of each later period."""

    period_seconds: float = 120.0
    excerpt_seconds: float = 10.0

    def __post_init__(self) -> None:
        if not 0 < self.excerpt_seconds <= self.period_seconds:
            raise ValueError(
                f"excerpt_seconds must be positive and at most period_seconds "
                f"({self.period_seconds}), got {self.excerpt_seconds}"
            )

    def includes(self, times: Any) -> Any:
        """Return whether a time, or each of an array of times, is analyzed."""
        return (times < self.period_seconds) | (times % self.period_seconds < self.excerpt_seconds)


def concatenate_streams(parts: Iterable[Mapping[str, Stream]]) -> dict[str, Stream]:
    """Concatenate the streams of each name. A name may be absent from some `parts`."""
    streams_by_name: defaultdict[str, list[Stream]] = defaultdict(list)
    for part in parts:
        for name, stream in part.items():
            streams_by_name[name].append(stream)
    return {name: Stream.concatenate(streams) for name, streams in streams_by_name.items()}


def get_window_indices(times: np.ndarray) -> np.ndarray:
    """Return the index of the WINDOW_SECONDS window that contains each of `times`."""
    return (times.astype(np.float32) // WINDOW_SECONDS).astype(int).clip(0)


def average_per_window(stream: Stream) -> np.ndarray:
    """Return the mean (W,) of a stream's values (T,) in each window, or 0 in an empty one."""
    indices = get_window_indices(stream.times)
    return np.bincount(indices, stream.values) / np.maximum(np.bincount(indices), 1)


def append_deltas(values: np.ndarray) -> np.ndarray:
    """Return `values` (T, D) and their least-squares slopes over five frames, as (T, 2D)."""
    padded = np.pad(values, ((2, 2), (0, 0)), "edge")
    return np.hstack([values, (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10])


def compute_moving_average(values: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the centered moving average of `values` (T,) over an odd `frame_count`."""
    radius = frame_count // 2
    padded = values.take(np.arange(-radius, len(values) + radius), mode="clip")
    return np.convolve(padded, np.ones(frame_count) / frame_count, "valid")
