"""Viterbi alignment to a left-to-right chain of states."""

import numpy as np


def align_states(scores: np.ndarray, is_optional: np.ndarray) -> np.ndarray | None:
    """Return the state index (T,) of each frame on the path with the highest total score.

    scores: (T, S), the score of each state at each frame. Every state has a self-loop.
    is_optional: (S,), the states that a path may skip. No two of them are adjacent.
    Returns None if T is less than the number of required states.
    """
    frame_count, state_count = scores.shape
    if frame_count < np.count_nonzero(~is_optional):
        return None
    skip_scores = np.where(np.append(False, is_optional[:-1]), 0, -np.inf)
    totals = np.full(state_count + 2, -np.inf)  # totals[1] is the entry state
    totals[1] = 0
    steps = np.empty(scores.shape, np.int8)
    for frame in range(frame_count):
        candidates = np.array([totals[2:], totals[1:-1], totals[:-2] + skip_scores])
        steps[frame] = candidates.argmax(axis=0)
        totals[1], totals[2:] = -np.inf, candidates.max(axis=0) + scores[frame]
    state = state_count - 1 - int(is_optional[-1] and totals[-2] > totals[-1])
    path = np.empty(frame_count, int)
    for frame in reversed(range(frame_count)):
        path[frame] = state
        state -= int(steps[frame, state])
    return path
