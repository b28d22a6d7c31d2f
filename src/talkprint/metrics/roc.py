"""Metrics that depend only on the order of the scores: the ROC and its convex hull."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from talkprint.metrics.verification import DEFAULT_COST, Cost, split_scores, validate_rate


@dataclass(frozen=True, eq=False)
class Roc:
    """Error counts (K,) at the thresholds -inf, each distinct target score, and +inf.

    Any other threshold has the misses of one of these and at least its false matches.
    """

    false_matches: np.ndarray
    misses: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, targets: np.ndarray) -> Self:
        """Build the ROC of the scores `values` (N,) with the labels `targets` (N,), omitting NaN.

        Raises:
            TalkprintError: The shapes differ, or either class has no score.
        """
        target_scores, nontarget_scores = split_scores(values, targets)
        target_scores.sort()
        nontarget_scores.sort()
        misses = np.flatnonzero(np.r_[True, target_scores[1:] != target_scores[:-1]])
        correct_rejections = np.searchsorted(nontarget_scores, target_scores[misses])
        false_matches = nontarget_scores.size - np.r_[0, correct_rejections, nontarget_scores.size]
        return cls(false_matches, np.r_[0, misses, target_scores.size])

    @cached_property
    def hull(self) -> tuple[np.ndarray, np.ndarray]:
        """FMR and FNMR at the vertices of the convex hull."""
        return self._get_rates(_find_hull_vertices(self.false_matches, self.misses))

    def eer(self) -> float:
        """Return the equal error rate of the convex hull (ROCCH-EER)."""
        fmr, fnmr = self.hull
        return float(compute_hull_eers(fmr[None], fnmr[None])[0])

    def min_dcf(self, cost: Cost = DEFAULT_COST) -> float:
        """Return the normalized detection cost at the optimal threshold."""
        return float(np.min(cost.compute_dcf(*self.hull)))

    def min_cllr(self) -> float:
        """Return Cllr after optimal monotonic calibration. Each hull edge is one PAV bin."""
        bin_masses = np.abs(np.diff(self.hull))
        bin_masses = bin_masses[:, bin_masses.all(axis=0)]
        return float((bin_masses * np.log2(bin_masses.sum(axis=0) / bin_masses)).sum() / 2)

    def fnmr_at(self, fmr: float) -> float:
        """Return the lowest FNMR of any threshold whose FMR is at most `fmr`.

        Raises:
            TalkprintError: `fmr` is not from 0 to 1.
        """
        validate_rate("fmr", fmr)
        is_within_limit = self.false_matches / self.false_matches[0] <= fmr
        return float(self.misses[is_within_limit.argmax()] / self.misses[-1])

    def det(self, max_points: int = 500) -> tuple[np.ndarray, np.ndarray]:
        """Return the DET step curve: decreasing FMR and increasing FNMR, (<= max_points,) each.

        A longer curve is subsampled uniformly in log odds, which preserves both tails.
        """
        indices = np.arange(len(self.misses))
        if len(indices) > max_points:
            rates = np.array(self._get_rates(indices))
            fmr_logits, fnmr_logits = np.log((rates + 1e-9) / (1 + 1e-9 - rates))
            positions = fnmr_logits - fmr_logits
            grid = np.linspace(positions[0], positions[-1], max_points)
            indices = np.unique(np.searchsorted(positions, grid))
        return self._get_rates(indices)

    def _get_rates(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fmr = self.false_matches[indices] / self.false_matches[0]
        return fmr, self.misses[indices] / self.misses[-1]


def _find_hull_vertices(false_matches: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the ROC convex hull's vertices, by Quickhull."""
    x, y = false_matches, misses
    vertices = [0, len(x) - 1]
    chords = [(0, len(x) - 1)]
    while chords:
        a, b = chords.pop()
        distances = (y[b] - y[a]) * (x[a] - x[a:b]) - (x[a] - x[b]) * (y[a:b] - y[a])
        if offset := int(distances.argmax()):
            vertices.append(a + offset)
            chords += [(a, a + offset), (a + offset, b)]
    return np.sort(vertices)


def compute_hull_eers(fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
    """Return the ROCCH-EER (curves,) of each curve, from `fmr` and `fnmr` (curves, K).

    Quickhull, vectorized over curves, refining only the chord that crosses FMR = FNMR.
    """
    curve_indices = np.arange(len(fmr))
    points = fmr + 1j * fnmr
    a, b = np.full(len(fmr), 1 + 0j), np.full(len(fmr), 1j)
    while True:
        distances = ((points - a[:, None]) * (b - a).conj()[:, None]).imag
        farthest = curve_indices, distances.argmax(axis=1)
        vertex, is_below_chord = points[farthest], distances[farthest] > 1e-15
        if not is_below_chord.any():
            break
        has_higher_fmr = vertex.real > vertex.imag
        a = np.where(is_below_chord & has_higher_fmr, vertex, a)
        b = np.where(is_below_chord & ~has_higher_fmr, vertex, b)
    return (a.real * b.imag - a.imag * b.real) / (a.real - a.imag + b.imag - b.real)
