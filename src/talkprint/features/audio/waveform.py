"""The samples that networks receive: the segmenter's windows and the speaker embedder's input."""

import itertools
from collections.abc import Sequence

import numpy as np

from talkprint.features.streams import Stream
from talkprint.inference.front_ends import HOP_SAMPLES
from talkprint.inference.protocols import Segmenter
from talkprint.media import SAMPLE_RATE, Sound

SEGMENT_ROWS, MAX_SEGMENT_COUNT = 200, 8  # 16 s in all
_MIN_WINDOW_ROWS, _MAX_WINDOW_ROWS = 100, 1000
_HALF_RECEPTIVE_FIELD_ROWS = 3.1  # of a frame of the segmentation network


def split_rows(blocks: Sequence[Sound]) -> Stream:
    """Return the samples of `blocks` as rows (T, 160) of 10 ms, timed at their centers."""
    samples = np.concatenate([block.samples for block in blocks])
    rows = samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    offsets = np.array([0, *itertools.accumulate(len(block.samples) for block in blocks[:-1])])
    centers = (np.arange(len(rows)) + 0.5) * HOP_SAMPLES
    indices = np.searchsorted(offsets, centers, "right") - 1
    start_times = np.array([block.time for block in blocks])
    return Stream(start_times[indices] + (centers - offsets[indices]) / SAMPLE_RATE, rows)


def run_segmenter(segmenter: Segmenter, rows: np.ndarray) -> np.ndarray:
    """Return the speech probability (T,) of each of `rows` (T, 160).

    The windows are of equal length, and not padded to 10 s, so the cost is proportional to T.
    """
    probabilities = []
    for window in np.array_split(rows, -(-len(rows) // _MAX_WINDOW_ROWS)):
        padded = np.pad(window, ((0, max(0, _MIN_WINDOW_ROWS - len(window))), (0, 0)))
        log_no_speaker = segmenter.segment_windows(padded.reshape(1, -1))[0, :, 0]
        margin = _HALF_RECEPTIVE_FIELD_ROWS
        centers = np.linspace(margin, len(padded) - margin, len(log_no_speaker))
        row_centers = np.arange(len(window)) + 0.5
        probabilities.append(np.interp(row_centers, centers, 1 - np.exp(log_no_speaker)))
    return np.concatenate(probabilities)


def select_waveform(rows: Stream) -> Stream:
    """Return at most 16 s of `rows`: the segments whose level varies most, as clean speech does."""
    if len(rows) <= SEGMENT_ROWS * MAX_SEGMENT_COUNT:
        return rows
    count = len(rows) // SEGMENT_ROWS
    levels = np.log(rows.values[: count * SEGMENT_ROWS].var(axis=1) + 1e-8).reshape(count, -1)
    variation = np.abs(levels - np.median(levels, axis=1, keepdims=True)).sum(axis=1)
    selected = np.argsort(-variation)[:MAX_SEGMENT_COUNT]
    return rows[np.isin(np.arange(len(rows)) // SEGMENT_ROWS, selected)]
