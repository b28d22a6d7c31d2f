"""Cuts a stream of audio into short segments that each hold one speaker, or overlapped speech."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkprint.core.types import Segment
from talkprint.features.speakers.spool import AudioSpool
from talkprint.inference.protocols import Segmenter
from talkprint.media import SAMPLE_RATE

FRAME_SAMPLES = 270  # the frame step of pyannote's segmentation-3.0
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
FRAME_OFFSET_SECONDS = 0.0225  # frame 0 starts here, in the middle of its receptive field
WINDOW_SECONDS, WINDOW_FRAMES = 10.0, 589
WINDOW_BATCH_SIZE = 4
BLOCK_FRAMES = 3600  # about a minute is cut at a time
CHANGE_CONTEXT_FRAMES = 8
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
"""(7, 3): the local speakers that are active in each of the segmenter's classes."""


@dataclass(frozen=True, kw_only=True)
class SegmentationConfig:
    step_seconds: float = 5.0
    """Between the segmentation network's 10 s windows."""
    speech_threshold: float = 0.5
    overlap_threshold: float = 0.5
    change_threshold: float = 0.1
    """Low, because clustering undoes a false change and cannot undo a missed one."""
    min_pause_seconds: float = 0.25
    min_speech_seconds: float = 0.1
    min_segment_seconds: float = 0.2
    """Of overlap, and on each side of a speaker change."""
    max_segment_seconds: float = 1.2


@dataclass(frozen=True, order=True)
class SpeechSegment(Segment):
    is_overlap: bool = False
    change_probability: float = 0.5
    """That the previous segment has another speaker."""


class Window(NamedTuple):
    start_frame: int
    probabilities: np.ndarray
    """(WINDOW_FRAMES, 7), over the rows of `POWERSET`."""


class SlidingSegmentation:
    """Runs a segmenter over a growing recording, and keeps only the windows that it still needs."""

    def __init__(self, segmenter: Segmenter, spool: AudioSpool, config: SegmentationConfig) -> None:
        self._segmenter, self._spool, self._config = segmenter, spool, config
        self._windows: list[Window] = []
        self._next_window_frame = self._next_frame = 0
        self._previous = (0, 0)

    def advance(self, *, is_final: bool = False) -> list[SpeechSegment]:
        """Return the segments that later audio cannot change; with `is_final`, all the rest."""
        frame_count = max(0, int((self._spool.duration - FRAME_OFFSET_SECONDS) / FRAME_SECONDS))
        segments: list[SpeechSegment] = []
        lookahead = 1 if is_final else BLOCK_FRAMES + 2 * WINDOW_FRAMES
        while self._next_frame + lookahead <= frame_count:
            end_frame = min(self._next_frame + BLOCK_FRAMES, frame_count)
            self._run_windows(end_frame, max(0, frame_count - WINDOW_FRAMES))
            segments += cut_segments(
                self._windows, self._next_frame, end_frame, self._config, self._previous
            )
            if segments:
                self._previous = convert_to_frames(segments[-1])
            self._next_frame = end_frame
            self._windows = [w for w in self._windows if w.start_frame > end_frame - WINDOW_FRAMES]
        return segments

    def _run_windows(self, end_frame: int, last_start_frame: int) -> None:
        """Run each new window that starts before `end_frame`. The last one ends with the audio."""
        step = int(self._config.step_seconds / FRAME_SECONDS)
        starts = range(self._next_window_frame, min(end_frame, last_start_frame + step), step)
        self._next_window_frame += step * len(starts)
        start_frames = [min(start, last_start_frame) for start in starts]
        for index in range(0, len(start_frames), WINDOW_BATCH_SIZE):
            batch = start_frames[index : index + WINDOW_BATCH_SIZE]
            times = [frame * FRAME_SECONDS for frame in batch]
            audio = [self._spool.read_samples(time, time + WINDOW_SECONDS) for time in times]
            self._windows += map(
                Window, batch, segment_windows(self._segmenter, audio), strict=True
            )


def segment_windows(segmenter: Segmenter, audio: Sequence[np.ndarray]) -> np.ndarray:
    """Return the class probabilities (N, WINDOW_FRAMES, 7) of N windows of at most 10 s."""
    length = round(WINDOW_SECONDS * SAMPLE_RATE)
    padded = np.array([np.pad(samples, (0, length - len(samples))) for samples in audio])
    probabilities = np.exp(segmenter.segment_windows(padded))
    return probabilities[:, np.arange(WINDOW_FRAMES) * probabilities.shape[1] // WINDOW_FRAMES]


def cut_segments(
    windows: Sequence[Window],
    start_frame: int,
    end_frame: int,
    config: SegmentationConfig,
    previous: tuple[int, int] = (0, 0),
) -> list[SpeechSegment]:
    """Return the segments in a range of frames. `previous` spans the segment before them."""
    speech, overlap, change = aggregate_windows(windows, start_frame, end_frame).T
    min_frames = round(config.min_segment_seconds / FRAME_SECONDS)
    is_speech = speech > config.speech_threshold
    for start, end in find_runs(~is_speech):
        if start > 0 and end < len(speech):
            is_speech[start:end] = (end - start) * FRAME_SECONDS < config.min_pause_seconds
    is_overlap = is_speech & (overlap > config.overlap_threshold)
    for start, end in find_runs(is_overlap):
        is_overlap[start:end] = end - start >= min_frames
    maxima = sliding_window_view(np.pad(change, 2 * min_frames), 4 * min_frames + 1).argmax(axis=1)
    is_peak = (maxima == 2 * min_frames) & (change > config.change_threshold) & ~is_overlap
    peaks = np.flatnonzero(is_peak)

    segments = []
    for start, end in sorted(find_runs(is_speech & ~is_overlap) + find_runs(is_overlap)):
        if (end - start) * FRAME_SECONDS < config.min_speech_seconds:
            continue
        inner_peaks = peaks[(start + min_frames < peaks) & (peaks < end - min_frames)]
        for first, last in pairwise([start, *inner_peaks, end]):
            count = math.ceil((last - first) * FRAME_SECONDS / config.max_segment_seconds)
            edges = start_frame + np.linspace(first, last, count + 1).astype(int)
            for span in pairwise(edges.tolist()):
                probability = compute_change_probability(windows, previous, span)
                times = (FRAME_OFFSET_SECONDS + frame * FRAME_SECONDS for frame in span)
                segments.append(
                    SpeechSegment(next(times), next(times), bool(is_overlap[start]), probability)
                )
                previous = span
    return segments


def aggregate_windows(windows: Sequence[Window], start_frame: int, end_frame: int) -> np.ndarray:
    """Return (frames, 3): the probabilities of speech, of overlap and of a speaker change.

    None of them depends on how a window orders its local speakers, so windows can be averaged.
    """
    sums = np.zeros((end_frame - start_frame, 4))
    for window_start, probabilities in windows:
        context = CHANGE_CONTEXT_FRAMES
        activity = np.pad(probabilities @ POWERSET, ((3 * context // 2,) * 2, (0, 0)), "edge")
        smoothed = sliding_window_view(activity, context, axis=0).mean(axis=2)
        rise = smoothed[2 * context : -1] - smoothed[:WINDOW_FRAMES]
        change = np.minimum(rise.clip(0).sum(axis=1), (-rise).clip(0).sum(axis=1))
        speech, overlap = 1 - probabilities[:, 0], probabilities[:, 4:].sum(axis=1)
        values = np.column_stack([speech, overlap, change, np.ones(WINDOW_FRAMES)])
        rows = np.arange(WINDOW_FRAMES) + window_start - start_frame
        is_inside = (rows >= 0) & (rows < len(sums))
        sums[rows[is_inside]] += (values * np.hamming(WINDOW_FRAMES)[:, None])[is_inside]
    return sums[:, :3] / sums[:, 3:].clip(1e-9)


def compute_change_probability(
    windows: Sequence[Window], previous: tuple[int, int], current: tuple[int, int]
) -> float:
    """Return the total variation distance between two frame spans' local speakers.

    It is the mean over the windows that hold speech of both, and 0.5 if none does.
    """
    total, total_weight = 0.5e-3, 1e-3
    for window_start, probabilities in windows:
        if window_start < previous[1] and current[0] < window_start + WINDOW_FRAMES:
            first, second = (
                probabilities[max(start - window_start, 0) : end - window_start].sum(axis=0)
                @ POWERSET
                + 1e-9
                for start, end in (previous, current)
            )
            weight = min(first.sum(), second.sum())
            total += weight * np.abs(first / first.sum() - second / second.sum()).sum() / 2
            total_weight += weight
    return float(total / total_weight)


def convert_to_frames(segment: Segment) -> tuple[int, int]:
    """Return the segment's first frame and the frame after its last."""
    return (
        round((segment.start - FRAME_OFFSET_SECONDS) / FRAME_SECONDS),
        round((segment.end - FRAME_OFFSET_SECONDS) / FRAME_SECONDS),
    )


def find_runs(mask: np.ndarray) -> list[list[int]]:
    """Return the start and the end index of each run of true values in `mask` (T,)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
