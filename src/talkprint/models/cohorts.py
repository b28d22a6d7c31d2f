"""Selects close and far background speakers (Wark eq. 5, after Reynolds)."""

from collections.abc import Callable

import numpy as np

CANDIDATE_COUNT = 10  # for each of the close and the far cohort
COHORT_SIZE = 5


def compute_divergences(log_likelihoods: np.ndarray) -> np.ndarray:
    """Return the symmetric distances (N, N), given log p(data of i | model of j) (N, N)."""
    log_ratios = log_likelihoods.diagonal()[:, None] - log_likelihoods
    return log_ratios + log_ratios.T


def select_cohort(target_distances: np.ndarray, pairwise_distances: np.ndarray) -> np.ndarray:
    """Return the indices of five close and five far speakers, or of all if N is at most ten.

    Args:
        target_distances: (N,) from each background speaker to the claimed speaker.
        pairwise_distances: (N, N) between the background speakers.
    """
    order = np.argsort(target_distances, kind="stable")
    distances = np.maximum(target_distances, 1e-9)

    def select_maximally_spread(candidates: list[int], weight: Callable[[int], float]) -> list[int]:
        selected = candidates[:1]
        while len(selected) < min(COHORT_SIZE, len(candidates)):
            remaining = [index for index in candidates if index not in selected]
            spreads = [pairwise_distances[selected, i].mean() * weight(i) for i in remaining]
            selected.append(remaining[np.argmax(spreads)])
        return selected

    close = select_maximally_spread(list(order[:CANDIDATE_COUNT]), lambda i: 1 / distances[i])
    far_candidates = [index for index in order[::-1] if index not in close][:CANDIDATE_COUNT]
    return np.array(close + select_maximally_spread(far_candidates, lambda i: distances[i]), int)
