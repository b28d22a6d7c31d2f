"""Calibration with quality measures: from one expert's raw score to a log-likelihood ratio (LLR).

Given the quality measures q of a trial, the normalized score z = (score - mean(q)) / std is N(0, 1)
for an impostor who shares the reference's recording conditions, and N(d'(q), 1) for the enrolled
person. With the probability `failure_rate`, the enrolled person scores like an impostor. Hence

    LLR = log(failure_rate + (1 - failure_rate) * exp(d' z - d'^2 / 2)).

Only the impostor model determines the false match rate: a wrong d' costs true matches alone.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from talkprint.core.tensors import Tensors

MIN_D_PRIME = 0.05
MAX_D_PRIME = 4.5  # training clips share a session, so they overstate the separation
LLR_COMPRESSION_KNEE = 10.0  # lookalikes give the impostor distribution a heavy tail above this
TAIL_EXPECTILE = 0.999
TAIL_PROBABILITY = 0.001
MIN_TAIL_TRIALS = 1000  # of a corpus, to estimate its TAIL_PROBABILITY quantile
FORMAT_1_MARGIN = 1.3  # its standard deviation is pooled over corpora, not that of the hardest
RIDGE = 0.01
EXPECTILE_ITERATIONS = 25


@dataclass(frozen=True, eq=False)
class Calibration:
    """One expert's score model. It uses the first K of a trial's quality measures."""

    quality_range: np.ndarray
    """(2, K): measures are clipped to the range that the regressions were fitted on."""
    impostor_mean: np.ndarray
    """(K + 1,): regression coefficients, with the intercept last."""
    impostor_std: float
    d_prime: np.ndarray
    """(K + 1,): likewise."""

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        if "tail" in tensors:
            tensors = _convert_format_1(tensors)
        std = float(tensors["impostor_std"])
        return cls(tensors["quality_range"], tensors["impostor_mean"], std, tensors["d_prime"])

    def to_tensors(self) -> Tensors:
        return {
            "quality_range": self.quality_range,
            "impostor_mean": self.impostor_mean,
            "impostor_std": np.array(self.impostor_std),
            "d_prime": self.d_prime,
        }

    def normalize_scores(self, scores: np.ndarray, quality: np.ndarray) -> np.ndarray:
        """Return z (N,) for raw `scores` (N,) with `quality` (N, K or more)."""
        return (
            scores - _evaluate_regression(self.impostor_mean, self._clip_quality(quality))
        ) / self.impostor_std

    def predict_d_prime(self, quality: np.ndarray) -> np.ndarray:
        """Return the enrolled person's expected z (N,) in trials of this `quality`."""
        return _evaluate_regression(self.d_prime, self._clip_quality(quality)).clip(
            MIN_D_PRIME, MAX_D_PRIME
        )

    def _clip_quality(self, quality: np.ndarray) -> np.ndarray:
        return quality[:, : self.quality_range.shape[1]].clip(*self.quality_range)


@dataclass(frozen=True, eq=False)
class LabeledScores:
    """One expert's N trials within one corpus, whose speakers share recording conditions."""

    scores: np.ndarray
    quality: np.ndarray
    """(N, K)."""
    targets: np.ndarray
    """(N,) bool."""
    speaker_count: int


def compute_llr(z: np.ndarray, d_prime: np.ndarray, failure_rate: np.ndarray | float) -> np.ndarray:
    """Return the LLRs of normalized scores. None is below log(`failure_rate`)."""
    llr = d_prime * z - d_prime**2 / 2
    excess = np.maximum(llr - LLR_COMPRESSION_KNEE, 0)
    return np.log(
        failure_rate + (1 - failure_rate) * np.exp(llr - excess + 2 * np.log1p(excess / 2))
    )


def fit_calibration(
    corpora: list[LabeledScores],
    *,
    expectile: float = TAIL_EXPECTILE,
    max_exceedance: float = TAIL_PROBABILITY,
) -> Calibration:
    """Fit the score model on corpora that together hold target and non-target trials.

    The impostor mean follows the upper tail of the non-target scores (expectile regression), as
    that is where false matches occur. The standard deviation is such that in the hardest corpus,
    `max_exceedance` of the impostors pass the normal quantile of TAIL_PROBABILITY. Each corpus
    is weighted by the square root of its speaker count, so that the largest does not dominate.
    """
    scores, quality, targets = (
        np.concatenate([getattr(corpus, field) for corpus in corpora])
        for field in ("scores", "quality", "targets")
    )
    weights = np.concatenate([_compute_trial_weights(corpus) for corpus in corpora])
    corpus_indices = np.repeat(np.arange(len(corpora)), [len(c.scores) for c in corpora])
    quality_range = np.quantile(quality, [0.002, 0.998], axis=0)
    quality, impostors = quality.clip(*quality_range), ~targets

    expectile = expectile if impostors.sum() >= 10 * MIN_TAIL_TRIALS else 0.5
    mean = _fit_regression(quality[impostors], scores[impostors], weights[impostors], expectile)
    residuals = scores - _evaluate_regression(mean, quality)
    offset = np.average(residuals[impostors], weights=weights[impostors])
    mean[-1] += offset
    residuals -= offset

    stds = []
    for index in range(len(corpora)):
        if len(tail := residuals[impostors & (corpus_indices == index)]) >= MIN_TAIL_TRIALS:
            quantile = np.quantile(tail, 1 - max_exceedance)
            stds.append(quantile / NormalDist().inv_cdf(1 - TAIL_PROBABILITY))
    if len(stds) == 0 or impostors.sum() < 10 * MIN_TAIL_TRIALS:  # the tail is poorly known
        stds.append(np.sqrt(np.average(residuals[impostors] ** 2, weights=weights[impostors])))
    # Few speakers may include no lookalikes.
    std = float(max(stds)) * (1 + 2 / sum(corpus.speaker_count for corpus in corpora)) + 1e-6

    z = residuals[targets] / std
    d_prime = _fit_regression(quality[targets], z, weights[targets])
    errors = z - _evaluate_regression(d_prime, quality[targets])
    target_std = np.sqrt(np.average(errors**2, weights=weights[targets]))
    # With unequal variances, d' is the difference of the means over the mean standard deviation.
    return Calibration(quality_range, mean, std, d_prime * 2 / (1 + max(1, target_std)))


def _convert_format_1(tensors: Tensors) -> Tensors:
    """Keep the part of a format 1 calibration that holds in a gallery of one.

    Its "tail" maps standardized scores to Gaussian ones, with a guard knot at each end.
    """
    knots, gaussian = tensors["tail"][:, 1:-1]
    spread, mean = np.hypot(*tensors["impostor_spreads"]), tensors["impostor_mean"].copy()
    mean[-1] += knots[0] * spread
    return {
        "quality_range": tensors["cue_range"],
        "impostor_mean": mean,
        "impostor_std": spread * (knots[-1] - knots[0]) / gaussian[-1] * FORMAT_1_MARGIN,
        "d_prime": tensors["separation"][1:] / FORMAT_1_MARGIN,
    }


def _compute_trial_weights(corpus: LabeledScores) -> np.ndarray:
    labels = corpus.targets.astype(int)
    return np.sqrt(corpus.speaker_count) / np.bincount(labels)[labels]


def _evaluate_regression(coefficients: np.ndarray, quality: np.ndarray) -> np.ndarray:
    return quality @ coefficients[:-1] + coefficients[-1]


def _fit_regression(
    quality: np.ndarray, values: np.ndarray, weights: np.ndarray, expectile: float = 0.5
) -> np.ndarray:
    """Return the coefficients (K + 1,) of a ridge expectile regression. 0.5 is least squares."""
    center = np.average(quality, axis=0, weights=weights)
    scale = np.sqrt(np.average((quality - center) ** 2, axis=0, weights=weights)) + 1e-6
    design = np.column_stack([(quality - center) / scale, np.ones(len(quality))])
    penalty = np.diag([RIDGE + 20 / len(values)] * len(center) + [0])
    asymmetric = weights
    for _ in range(1 if expectile == 0.5 else EXPECTILE_ITERATIONS):
        weighted = design.T * (asymmetric / asymmetric.sum())
        solution = np.linalg.solve(weighted @ design + penalty, weighted @ values)
        asymmetric = weights * np.where(values > design @ solution, expectile, 1 - expectile)
    slopes = solution[:-1] / scale
    return np.append(slopes, solution[-1] - center @ slopes)
