"""How well one person's enrollment clips agree, and which of them a reference is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from talkprint.recognition.config import EnrollmentConfig
from talkprint.scoring.calibration import MAX_D_PRIME
from talkprint.scoring.fusion import FusedScores

MAX_ANCHOR_CLIPS = 16
"""Each clip is compared with at most this many others, so the cost is linear in the clips."""


@dataclass(frozen=True, eq=False)
class ClipAgreement:
    """The scores (N, A) of N clips against A of them. NaN marks a pair that is not compared."""

    anchors: np.ndarray
    """(A,): the indices of the clips that served as references."""
    llrs: np.ndarray
    expected_llrs: np.ndarray
    """The mean LLR of a genuine pair of the same quality."""
    expert_llrs: Mapping[str, np.ndarray]

    @classmethod
    def from_scores(cls, rows: Sequence[FusedScores], anchors: np.ndarray) -> Self:
        """`rows` holds each clip's scores against the single-clip references of `anchors`."""
        shape = len(rows), len(anchors)
        expected, expert_llrs = np.zeros(shape), dict[str, np.ndarray]()
        for index, scores in enumerate(rows):
            for name, expert in scores.experts.items():
                expert_llrs.setdefault(name, np.full(shape, np.nan))[index] = expert.llr
                expected[index] += np.nan_to_num(expert.quality * MAX_D_PRIME) ** 2 / 2
        llrs = np.where(expected > 0, [scores.pairwise_llr for scores in rows], np.nan)
        for matrix in llrs, *expert_llrs.values():
            matrix[anchors, np.arange(len(anchors))] = np.nan
        return cls(anchors, llrs, expected, expert_llrs)

    def find_outliers(self, config: EnrollmentConfig) -> dict[str, np.ndarray]:
        """Return, by expert, a mask (N,) of the clips that no other clip supports.

        A clip is supported by one that it matches nearly as well as a genuine pair would. An
        expert also excludes a clip that it contradicts in every pair, such as a dubbed one.
        """
        relative = config.support_fraction * self.expected_llrs - config.support_margin
        required = np.minimum(relative, config.support_llr)
        is_outlier = _find_unsupported(self.llrs, required)
        return {
            name: is_outlier | _find_unsupported(llrs, config.expert_mismatch_llr)
            for name, llrs in self.expert_llrs.items()
        }

    def select_majority(self, candidates: Sequence[int]) -> list[int]:
        """Return the clips among `candidates` that agree with their medoid, which is first."""
        columns = np.flatnonzero(np.isin(self.anchors, candidates))
        if not len(columns):
            return list(candidates[:1])
        llrs = np.nan_to_num(self.llrs[np.ix_(candidates, columns)])
        column = np.tanh(llrs / 4).sum(axis=0).argmax()  # saturated, so that clips count as votes
        medoid = int(self.anchors[columns[column]])
        return [medoid, *np.compress(llrs[:, column] > 0, candidates).tolist()]


def _find_unsupported(llrs: np.ndarray, required: np.ndarray | float) -> np.ndarray:
    return ~np.isnan(llrs).all(axis=1) & ~(llrs >= required).any(axis=1)
