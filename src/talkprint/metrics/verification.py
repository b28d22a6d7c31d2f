"""Calibration-sensitive verification metrics: errors at a threshold, actual DCF and Cllr."""

import math
from dataclasses import dataclass

import numpy as np

from talkprint.errors import TalkprintError


@dataclass(frozen=True)
class Cost:
    """The parameters of the detection cost function: P_target, C_miss and C_fa."""

    prior: float = 0.01
    miss: float = 1.0
    false_match: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.prior < 1:
            raise TalkprintError(f"prior must be between 0 and 1, exclusive, got {self.prior}.")
        if not all(0 < weight < math.inf for weight in self._weights):
            raise TalkprintError(
                "The costs must be positive and finite, "
                f"got miss={self.miss} and false_match={self.false_match}."
            )

    @property
    def _weights(self) -> tuple[float, float]:
        return self.prior * self.miss, (1 - self.prior) * self.false_match

    @property
    def threshold(self) -> float:
        """The Bayes decision threshold on a natural log-likelihood ratio."""
        miss_weight, false_match_weight = self._weights
        return math.log(false_match_weight / miss_weight)

    def compute_dcf(self, fmr: np.ndarray | float, fnmr: np.ndarray | float) -> np.ndarray | float:
        """Return the detection cost, normalized so that the better constant decision costs 1."""
        miss_weight, false_match_weight = self._weights
        return (miss_weight * fnmr + false_match_weight * fmr) / min(self._weights)

    def as_dict(self) -> dict[str, float]:
        return {"prior": self.prior, "miss": self.miss, "false_match": self.false_match}


DEFAULT_COST = Cost()


@dataclass(frozen=True)
class ErrorCounts:
    """Errors at one threshold. `targets` and `nontargets` count the trials that have a score."""

    threshold: float
    false_matches: int
    nontargets: int
    false_non_matches: int
    targets: int
    fmr: float
    fnmr: float

    def as_dict(self) -> dict[str, float]:
        return {
            "threshold": self.threshold,
            "false_matches": self.false_matches,
            "nontargets": self.nontargets,
            "false_non_matches": self.false_non_matches,
            "targets": self.targets,
            "fmr": self.fmr,
            "fnmr": self.fnmr,
        }


def count_errors(values: np.ndarray, targets: np.ndarray, threshold: float) -> ErrorCounts:
    """Count the errors of the scores `values` (N,) with the labels `targets` (N,).

    Raises:
        TalkprintError: `threshold` is not finite, or as `split_scores`.
    """
    if not math.isfinite(threshold):
        raise TalkprintError(f"threshold must be finite, got {threshold}.")
    target_scores, nontarget_scores = split_scores(values, targets)
    false_matches = int((nontarget_scores >= threshold).sum())
    false_non_matches = int((target_scores < threshold).sum())
    return ErrorCounts(
        threshold=float(threshold),
        false_matches=false_matches,
        nontargets=nontarget_scores.size,
        false_non_matches=false_non_matches,
        targets=target_scores.size,
        fmr=false_matches / nontarget_scores.size,
        fnmr=false_non_matches / target_scores.size,
    )


def act_dcf(values: np.ndarray, targets: np.ndarray, cost: Cost = DEFAULT_COST) -> float:
    """Return the normalized DCF of the natural LLRs `values` (N,) at the Bayes threshold.

    Raises:
        TalkprintError: As `split_scores`.
    """
    errors = count_errors(values, targets, cost.threshold)
    return float(cost.compute_dcf(errors.fmr, errors.fnmr))


def cllr(values: np.ndarray, targets: np.ndarray) -> float:
    """Return the cost in bits of the natural LLRs `values` (N,). LLRs of 0 cost 1.

    Raises:
        TalkprintError: As `split_scores`.
    """
    target_scores, nontarget_scores = split_scores(values, targets)
    with np.errstate(over="ignore"):
        nats = np.logaddexp(0, -target_scores).mean() + np.logaddexp(0, nontarget_scores).mean()
    return float(nats) / math.log(4)


def split_scores(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return copies of the target and the non-target scores, without failures to acquire.

    Args:
        values: Scores of any shape.
        targets: Labels of the same shape: true or positive for a target.

    Raises:
        TalkprintError: The shapes differ, or either class has no score.
    """
    values, targets = np.asarray(values, float), np.asarray(targets)
    if values.shape != targets.shape:
        raise TalkprintError(
            f"values has shape {values.shape} and targets has shape {targets.shape}. "
            "Pass one label for each score."
        )
    is_acquired, is_target = ~np.isnan(values), targets > 0
    target_scores = values[is_acquired & is_target]
    nontarget_scores = values[is_acquired & ~is_target]
    if not (target_scores.size and nontarget_scores.size):
        raise TalkprintError(
            f"{target_scores.size} target and {nontarget_scores.size} non-target trials have a "
            f"score, of {values.size}. Error rates need at least one of each: check the labels."
        )
    return target_scores, nontarget_scores


def replace_failures_with_rejections(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` with -inf in place of NaN."""
    return np.where(np.isnan(values), -np.inf, values)


def validate_rate(name: str, rate: float) -> None:
    """Raise TalkprintError unless the parameter `name` has a `rate` from 0 to 1."""
    if not 0 <= rate <= 1:
        raise TalkprintError(f"{name} must be a fraction from 0 to 1, got {rate}.")
