"""Faces as evidence on who speaks each segment.

A face belongs to at most one speaker, and a speaker may own several faces or none. The likelihood
of the video given a segment's speaker is the LLR that their face is speaking. A listener, or a
face under a voice-over, has a negative LLR and therefore belongs to nobody who speaks then.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.sparse import csc_array

from talkprint.core.types import Segment
from talkprint.diarization.faces import BIN_SECONDS, Face, VideoConfig
from talkprint.diarization.types import Box
from talkprint.features.streams import Stream
from talkprint.models.projections import l2_normalize
from talkprint.models.speaker_clustering import encode_one_hot

MAX_SEED_COUNT = 100
MIN_SEED_SECONDS = 1.0
MIN_VISIBLE_SECONDS = 1.0  # of a turn, for it to get a box; half of a shorter turn


class FaceEvidence:
    """Implements `SideInformation`.

    `faces` and `segments` must not be empty. `reliability` is the audio's reliability scale.
    """

    def __init__(
        self,
        faces: Sequence[Face],
        segments: Sequence[Segment],
        reliability: float,
        config: VideoConfig,
    ) -> None:
        self._faces, self._config = faces, config
        boxes = (Stream.concatenate(face.boxes) for face in faces)
        self._boxes = [stream[np.argsort(stream.times)] for stream in boxes]
        starts, ends = np.array([(segment.start, segment.end) for segment in segments]).T
        self._starts, self._ends, self._durations = starts, ends, ends - starts
        rows, columns, llrs, seconds = [], [], [], []
        for index, face in enumerate(faces):
            segment_indices, sums = self._sum_by_segment(Stream.concatenate(face.scores))
            rows.append(segment_indices)
            columns.append(np.full(len(sums), index))
            llrs.append(_marginalize_offset(sums[:, :-2]) + sums[:, -2])
            seconds.append(sums[:, -1])
        indices, shape = (np.concatenate(rows), np.concatenate(columns)), (len(starts), len(faces))
        visible_seconds = np.concatenate(seconds)
        limits = config.max_llr_rate * visible_seconds
        values = np.concatenate(llrs).clip(-limits, limits)
        self.mouth_llrs = csc_array((values, indices), shape)
        """(segments, faces): the LLR that the face speaks, and 0 where it is not visible."""
        prior_rate = config.visible_llr_rate * max(1 - reliability, 0)
        self.llrs = csc_array((values + prior_rate * visible_seconds, indices), shape)
        """The same, with the prior that an editor shows the speaker."""

    def seed_labels(self, voice_labels: np.ndarray) -> np.ndarray:
        """Return labels (N,) in which each clearly speaking face has a cluster of its own."""
        face_indices = np.ravel(self.llrs.argmax(axis=1))
        is_clear = self.llrs.max(axis=1).toarray() >= self._config.min_seed_llr
        seconds = np.bincount(face_indices, self._durations * is_clear)
        seeds = np.argsort(-seconds)[:MAX_SEED_COUNT]
        is_seeded = is_clear & np.isin(face_indices, seeds[seconds[seeds] >= MIN_SEED_SECONDS])
        labels = np.where(is_seeded, voice_labels.max() + 1 + face_indices, voice_labels)
        return np.unique(labels, return_inverse=True)[1]

    def compute_log_likelihoods(self, posteriors: np.ndarray) -> np.ndarray:
        return self.llrs @ (self._compute_ownership(self.llrs, posteriors) > 0).astype(np.float32)

    def find_distinct_speakers(self, posteriors: np.ndarray) -> np.ndarray:
        ownership = self._compute_ownership(self.llrs, posteriors)
        main_faces = {
            s: int(column.argmax()) for s, column in enumerate(ownership.T) if column.any()
        }
        is_distinct = np.zeros((posteriors.shape[1],) * 2, bool)
        for (first, first_face), (second, second_face) in combinations(main_faces.items(), 2):
            is_distinct[first, second] = self._are_different_people(first_face, second_face)
        return is_distinct | is_distinct.T

    def find_speaker_faces(self, labels: np.ndarray) -> list[list[int]]:
        """Return the indices of each speaker's faces, the most certain first."""
        columns = self._compute_ownership(self.mouth_llrs, encode_one_hot(labels)).T
        return [np.argsort(-column)[: np.count_nonzero(column)].tolist() for column in columns]

    def find_speaking_box(
        self, face_indices: Sequence[int], start: float, end: float
    ) -> Box | None:
        """Return the box of whichever of a speaker's faces speaks a turn, if it is visible."""
        rows = slice(np.searchsorted(self._ends, start), np.searchsorted(self._starts, end))
        shares = np.minimum(self._ends[rows], end) - np.maximum(self._starts[rows], start)
        llrs = (shares / self._durations[rows]) @ self.mouth_llrs[:, face_indices][rows]
        for index in np.argsort(-llrs)[: np.count_nonzero(llrs >= self._config.min_turn_llr)]:
            boxes = self._boxes[face_indices[index]].crop(start, end)
            if len(boxes) * BIN_SECONDS >= min((end - start) / 2, MIN_VISIBLE_SECONDS) and boxes:
                x, y, width, height = (round(float(v)) for v in boxes.values[len(boxes) // 2])
                return x, y, width, height
        return None

    def _sum_by_segment(self, scores: Stream) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices (M,) of the segments that hold bins, and those bins' sums (M, K)."""
        indices = np.searchsorted(self._ends, scores.times).clip(max=len(self._ends) - 1)
        is_inside = (self._starts[indices] <= scores.times) & (scores.times <= self._ends[indices])
        segment_indices, rows = np.unique(indices[is_inside], return_inverse=True)
        sums = np.zeros((len(segment_indices), scores.values.shape[1]), np.float32)
        np.add.at(sums, rows, scores.values[is_inside])
        return segment_indices, sums

    def _compute_ownership(self, llrs: csc_array, posteriors: np.ndarray) -> np.ndarray:
        """Return (faces, S): a face's LLR over its owner's speech, and 0 for other speakers."""
        totals = llrs.T @ posteriors
        is_best = np.arange(totals.shape[1]) == totals.argmax(axis=1, keepdims=True)
        return np.where(is_best & (totals > self._config.min_owner_llr), totals, 0)

    def _are_different_people(self, first_index: int, second_index: int) -> bool:
        first, second = self._faces[first_index], self._faces[second_index]
        if first.embedding_sum is None or second.embedding_sum is None:
            return second_index in first.co_visible
        cosine = l2_normalize(first.embedding_sum) @ l2_normalize(second.embedding_sum)
        return bool(cosine < self._config.different_face_cosine)


def _marginalize_offset(llrs: np.ndarray) -> np.ndarray:
    """Return (M,) from one face's LLRs (M, offsets), with the offset inferred from its other rows.

    A row does not vote on its own offset, because chance alone would then favor speaking.
    """
    votes = np.logaddexp(llrs, 0)  # the face may be silent in any segment
    log_weights = votes.sum(axis=0) - votes
    return np.logaddexp.reduce(llrs + log_weights, axis=1) - np.logaddexp.reduce(
        log_weights, axis=1
    )
