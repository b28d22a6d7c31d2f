"""Per-digit confidence from the recognizer's CTC posteriors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from talkprint.pad.prompt.alignment import align_states
from talkprint.pad.prompt.network import BLANK, FILLER, OH

# Calibration. CTC training favors BLANK and FILLER, under which an extra digit would go unnoticed.
BLANK_BIAS, FILLER_BIAS = -1.75, -4.0
INNER_FILLER_PENALTY = -2.0
"""Log weight of each FILLER frame between two digits: admits a hesitation but not a sentence."""


@dataclass(frozen=True, eq=False)
class DigitPosteriors:
    """Log posteriors of each frame: `digits` (T, 10), `blank` (T,) and `filler` (T,)."""

    digits: np.ndarray
    blank: np.ndarray
    filler: np.ndarray


@dataclass(frozen=True, eq=False)
class DigitScores:
    """For each of N digits, its center `frames` (N,) and `log_confidences` (N,)."""

    frames: np.ndarray
    log_confidences: np.ndarray


def compute_posteriors(logits: np.ndarray) -> DigitPosteriors:
    """Calibrate `logits` (T, 13), and merge "oh" into zero."""
    logits = logits.astype(float)
    logits[:, [BLANK, FILLER]] += BLANK_BIAS, FILLER_BIAS
    logits -= np.logaddexp.reduce(logits, axis=1, keepdims=True)
    logits[:, 1] = np.logaddexp(logits[:, 1], logits[:, OH])
    return DigitPosteriors(logits[:, 1:OH], logits[:, BLANK], logits[:, FILLER])


def score_digits(posteriors: DigitPosteriors, digits: Sequence[int]) -> DigitScores | None:
    """Return the confidence of each of `digits`, or None if there are too few frames.

    The frames are aligned to `digits` and partitioned midway between neighbors. A digit's
    confidence is the posterior that its part contains this digit and no other, so a substitution,
    deletion, insertion or swap lowers it. The product of the confidences is at most the CTC
    posterior of `digits`, and so sums to at most 1 over all digit strings.
    """
    outer_gap = np.logaddexp(posteriors.blank, posteriors.filler)
    inner_gap = np.logaddexp(posteriors.blank, posteriors.filler + INNER_FILLER_PENALTY)
    scores = np.empty((len(outer_gap), 2 * len(digits) + 1))  # gap, digit, gap, ..., digit, gap
    scores[:, ::2] = inner_gap[:, None]
    scores[:, [0, -1]] = outer_gap[:, None]
    scores[:, 1::2] = posteriors.digits[:, digits]
    is_optional = np.arange(scores.shape[1]) % 2 == 0
    is_optional[2:-1:2] = np.diff(digits) != 0  # CTC needs a gap between equal labels
    path = align_states(scores, is_optional)
    if path is None:
        return None
    states = np.arange(1, scores.shape[1], 2)
    starts, ends = np.searchsorted(path, states), np.searchsorted(path, states, "right")
    boundaries = [0, *(ends[:-1] + starts[1:]) // 2, len(path)]
    log_confidences = []
    for state, (start, end) in zip(states, pairwise(boundaries), strict=True):
        part = scores[start:end, state - 1 : state + 2].copy()
        if not is_optional[state - 1]:
            part[0, 1] = -np.inf
        log_confidences.append(sum_ctc_paths(part))
    return DigitScores((starts + ends - 1) // 2, np.array(log_confidences))


def score_digit_in_range(posteriors: DigitPosteriors, digit: int, frames: slice) -> float:
    """Return the log posterior that `frames` contain `digit` and no other digit."""
    gap = np.logaddexp(posteriors.blank[frames], posteriors.filler[frames])
    return sum_ctc_paths(np.column_stack([gap, posteriors.digits[frames, digit], gap]))


def sum_ctc_paths(scores: np.ndarray) -> float:
    """Return the log probability of all paths through `scores` (T, 3): gap, label, gap.

    The label takes at least one frame, and either gap may be empty.
    """
    before, label, after = 0.0, -np.inf, -np.inf
    for before_score, label_score, after_score in scores:
        after = np.logaddexp(label, after) + after_score
        label = np.logaddexp(before, label) + label_score
        before += before_score
    return float(np.logaddexp(label, after))
