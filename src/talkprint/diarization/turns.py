"""From labeled segments to speaker turns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from talkprint.features.speakers.segmentation import SpeechSegment
from talkprint.models.projections import l2_normalize
from talkprint.models.speaker_clustering import SegmentStatistics, encode_one_hot


class LabeledSpan(NamedTuple):
    start: float
    end: float
    label: int


def locate_boundaries(
    segments: Sequence[SpeechSegment], statistics: SegmentStatistics, labels: np.ndarray
) -> np.ndarray:
    """Return the segments' times (N, 2), with undetected speaker changes moved off the grid.

    A segment that holds a change has an embedding between the two speakers' centroids, so its
    mixing weights estimate where the change is.
    """
    times = np.array([(segment.start, segment.end) for segment in segments], float)
    centroids = l2_normalize(encode_one_hot(labels).T @ statistics.first_order)
    for index in np.flatnonzero(np.diff(labels)).tolist():
        left, right = segments[index : index + 2]
        if left.end == right.start and not (left.is_overlap or right.is_overlap):
            pair = slice(index, index + 2)
            weights = np.linalg.lstsq(centroids[labels[pair]].T, statistics.first_order[pair].T)[0]
            shares = np.minimum(weights.clip(1e-3) / weights.clip(1e-3).sum(axis=0), 0.45)
            shift = shares[0, 1] * right.duration - shares[1, 0] * left.duration
            times[index, 1] = times[index + 1, 0] = left.end + shift * (
                1 - right.change_probability
            )
    return times


def find_second_speakers(
    segments: Sequence[SpeechSegment], labels: np.ndarray
) -> list[LabeledSpan]:
    """Return a span for each overlapped segment, labeled with the nearest other speaker in time."""
    run_starts = np.flatnonzero(np.diff(labels, prepend=-1)).tolist()
    spans = []
    for first, last in pairwise([*run_starts, len(labels)]):
        neighbors = [index for index in (first - 1, last) if 0 <= index < len(labels)]
        for segment in segments[first:last]:
            if segment.is_overlap and neighbors:
                gaps = [abs(segments[index].start - segment.start) for index in neighbors]
                label = labels[neighbors[np.argmin(gaps)]]
                spans.append(LabeledSpan(segment.start, segment.end, int(label)))
    return spans


def build_turns(
    times: np.ndarray,
    labels: np.ndarray,
    second_speakers: Sequence[LabeledSpan],
    max_pause_seconds: float,
) -> list[LabeledSpan]:
    """Return the turns in order of start. One speaker's turns neither touch nor overlap.

    times, labels: (N, 2) and (N,), of consecutive segments. The two segments around a pause
    shorter than `max_pause_seconds` share it.
    """
    times = times.copy()
    short = np.flatnonzero(times[1:, 0] - times[:-1, 1] < max_pause_seconds)
    times[short, 1] = times[short + 1, 0] = (times[short, 1] + times[short + 1, 0]) / 2
    spans = map(
        LabeledSpan, times[:, 0].tolist(), times[:, 1].tolist(), labels.tolist(), strict=True
    )
    turns: list[LabeledSpan] = []
    latest: dict[int, int] = {}
    for span in sorted([*spans, *second_speakers]):
        index = latest.get(span.label)
        if index is not None and span.start <= turns[index].end:
            turns[index] = turns[index]._replace(end=max(span.end, turns[index].end))
        elif span.end > span.start:
            latest[span.label] = len(turns)
            turns.append(span)
    return turns
