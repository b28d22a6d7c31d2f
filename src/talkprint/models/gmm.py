"""Diagonal-covariance Gaussian mixtures: densities, EM updates and MAP adaptation.

Shapes: S states, K components, D dimensions, T frames, P speakers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

LOG_2PI = float(np.log(2 * np.pi))
MAX_BLOCK_ELEMENTS = 1 << 21  # component densities in memory at a time
CACHE_BLOCK_ELEMENTS = 1 << 17  # component densities that fit in the CPU cache
MIN_EXPONENT = -60.0  # exp() of a lower value is slow (denormal) and does not change a sum
MAP_PRIOR_CORRELATION = 0.7  # between the offsets of two components with equal means
MAP_CORRELATION_DECAY = 4  # per mean squared distance between two components


@dataclass(frozen=True)
class DiagonalGmm:
    """One Gaussian mixture for each of S states (Wark eq. 1). A plain GMM has one state."""

    weights: np.ndarray  # (S, K)
    means: np.ndarray  # (S, K, D)
    variances: np.ndarray  # (S, K, D)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_tensors`."""
        return cls(tensors["weights"], tensors["means"], tensors["variances"])

    def to_tensors(self) -> dict[str, np.ndarray]:
        """Return the parameters as float32 arrays, under their stored keys."""
        return {
            "weights": self.weights.astype(np.float32),
            "means": self.means.astype(np.float32),
            "variances": self.variances.astype(np.float32),
        }

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """(2D + 1, K * S): a component's log density is linear in [x, x^2, 1]."""
        precisions = 1 / self.variances
        constant = np.log(self.weights) - 0.5 * np.sum(
            self.means**2 * precisions + np.log(self.variances) + LOG_2PI, axis=-1
        )
        terms = np.concatenate([self.means * precisions, -0.5 * precisions, constant[..., None]], 2)
        return np.ascontiguousarray(terms.T, np.float32).reshape(terms.shape[2], -1)

    def compute_posteriors(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log densities (T, S) and component posteriors (T, K, S) of `frames` (T, D)."""
        log_densities, posteriors, normalizers = self._evaluate_components(frames)
        posteriors /= normalizers[:, None]
        return log_densities, posteriors

    def compute_log_density(self, frames: np.ndarray) -> np.ndarray:
        """Return each state's log density (T, S) of `frames` (T, D)."""
        blocks = self.get_frame_blocks(len(frames))
        return np.concatenate([self._evaluate_components(frames[block])[0] for block in blocks])

    def compute_adapted_log_densities(self, frames: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the log densities (T, S, P) of `frames` (T, D) under `means` (P, S, K, D)."""
        dimension, shape = frames.shape[1], (*self.weights.T.shape, len(means))
        # The terms in x^2 are common to all speakers, which halves the matrix product.
        common_coefficients = replace(self, means=0 * self.means)._coefficients[dimension:]
        common_terms = _expand_frames(frames)[:, dimension:] @ common_coefficients
        linear = means / self.variances.astype(np.float32)
        constant = -0.5 * np.sum(linear * means, axis=3, keepdims=True)
        coefficients = np.concatenate([linear, constant], 3)
        coefficients = np.ascontiguousarray(coefficients.T, np.float32).reshape(dimension + 1, -1)
        inputs = np.concatenate([frames, np.ones((len(frames), 1))], 1, dtype=np.float32)
        log_densities = np.empty((len(frames), *shape[1:]), np.float32)
        block_size = max(32, CACHE_BLOCK_ELEMENTS // coefficients.shape[1])
        for start in range(0, len(frames), block_size):
            block = slice(start, start + block_size)
            terms = (inputs[block] @ coefficients).reshape(-1, *shape)
            terms += common_terms[block].reshape(-1, *shape[:2], 1)
            log_densities[block] = _compute_logsumexp(terms)[0]
        return log_densities

    def get_frame_blocks(self, frame_count: int) -> list[slice]:
        """Return slices of the frames that each need at most `MAX_BLOCK_ELEMENTS` densities."""
        size = max(1, MAX_BLOCK_ELEMENTS // self.weights.size)
        return [slice(start, start + size) for start in range(0, max(frame_count, 1), size)]

    def select_states(self, states: np.ndarray) -> DiagonalGmm:
        """Return the mixtures at the indices `states`."""
        return DiagonalGmm(self.weights[states], self.means[states], self.variances[states])

    def append_states(self, other: DiagonalGmm) -> DiagonalGmm:
        """Return these states followed by those of `other`, which has the same K and D."""
        return DiagonalGmm(
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.variances, other.variances]),
        )

    def _evaluate_components(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terms = _expand_frames(frames) @ self._coefficients
        return _compute_logsumexp(terms.reshape(len(frames), *self.weights.T.shape))


@dataclass(frozen=True)
class SufficientStatistics:
    """The Baum-Welch statistics of each component, and the frames' total log-likelihood."""

    counts: np.ndarray  # (S, K)
    first_order: np.ndarray  # (S, K, D)
    second_order: np.ndarray  # (S, K, D)
    log_likelihood: float

    @classmethod
    def create_zeros(cls, gmm: DiagonalGmm) -> Self:
        """Return an empty accumulator for `gmm`."""
        shape = gmm.means.shape
        return cls(np.zeros(shape[:2]), np.zeros(shape), np.zeros(shape), 0.0)

    def add_statistics(self, other: SufficientStatistics, states: np.ndarray) -> None:
        """Add the arrays of `other`, in place, at the distinct indices `states`."""
        self.counts[states] += other.counts
        self.first_order[states] += other.first_order
        self.second_order[states] += other.second_order


def accumulate_statistics(
    gmm: DiagonalGmm, frames: np.ndarray, occupancy: np.ndarray | None = None
) -> SufficientStatistics:
    """Run the E step on `frames` (T, D), weighted by the state posteriors `occupancy` (T, S)."""
    state_count, component_count, dimension = gmm.means.shape
    moments, log_likelihood = np.zeros((2 * dimension + 1, gmm.weights.size)), 0.0
    for block in gmm.get_frame_blocks(len(frames)):
        log_densities, posteriors = gmm.compute_posteriors(frames[block])
        if occupancy is not None:
            posteriors *= occupancy[block, None]
            log_densities *= occupancy[block]
        moments += _expand_frames(frames[block]).T @ posteriors.reshape(-1, gmm.weights.size)
        log_likelihood += float(log_densities.sum(dtype=np.float64))
    by_state = moments.reshape(-1, component_count, state_count).T
    return SufficientStatistics(
        by_state[..., -1], by_state[..., :dimension], by_state[..., dimension:-1], log_likelihood
    )


def update_gmm(
    gmm: DiagonalGmm, statistics: SufficientStatistics, variance_floor: np.ndarray
) -> DiagonalGmm:
    """Run the M step with `variance_floor` (D,). An unoccupied component keeps its Gaussian."""
    counts = np.maximum(statistics.counts, 1e-6)
    is_occupied = counts[..., None] > 1e-3
    means = np.where(is_occupied, statistics.first_order / counts[..., None], gmm.means)
    variances = statistics.second_order / counts[..., None] - means**2
    variances = np.maximum(np.where(is_occupied, variances, gmm.variances), variance_floor)
    return DiagonalGmm(counts / counts.sum(axis=1, keepdims=True), means, variances)


def map_adapt_means(
    gmm: DiagonalGmm,
    statistics: SufficientStatistics,
    relevance: float,
    *,
    prior_correlation: float = MAP_PRIOR_CORRELATION,
) -> DiagonalGmm:
    """Return `gmm` with MAP-adapted means, under a prior that correlates nearby components.

    The correlation decays with the distance between two means, so an unobserved component is
    adapted from its observed neighbors (extended MAP).

    Args:
        relevance: The frame count at which a mean moves halfway to the mean of its frames.
        prior_correlation: The correlation at distance 0. With 0, this is relevance MAP.
    """
    counts = statistics.counts.ravel()
    means, observed = gmm.means.reshape(len(counts), -1), np.flatnonzero(counts > 0.05)
    standardized = (means - means.mean(axis=0)) / np.sqrt(gmm.variances.mean(axis=(0, 1)))
    squared_norms = np.sum(standardized**2, axis=1)
    squared_distances = (
        squared_norms[:, None]
        + squared_norms[observed]
        - 2 * standardized @ standardized[observed].T
    ).clip(0)
    prior = prior_correlation * np.exp(
        -MAP_CORRELATION_DECAY * squared_distances / (2 * squared_norms.mean() + 1e-9)
    )
    prior[observed, np.arange(len(observed))] = 1
    sample_means = statistics.first_order.reshape(means.shape)[observed] / counts[observed, None]
    covariance = prior[observed] + np.diag(relevance / counts[observed])
    offsets = prior @ np.linalg.solve(covariance, sample_means - means[observed])
    return replace(gmm, means=(means + offsets).reshape(gmm.means.shape))


def split_components(gmm: DiagonalGmm, component_count: int) -> DiagonalGmm:
    """Split the components of highest weight until each state has `component_count` (<= 2K)."""
    order = np.argsort(-gmm.weights, axis=1, kind="stable")
    selected = np.arange(len(order))[:, None], order[:, : component_count - order.shape[1]]
    weights, means = gmm.weights.copy(), gmm.means.copy()
    # Random signs: a perturbation along (1, ..., 1) cannot separate clusters orthogonal to it.
    signs = np.random.default_rng(component_count).choice([-1.0, 1.0], means[selected].shape)
    perturbation = 0.25 * np.sqrt(gmm.variances[selected]) * signs
    weights[selected] /= 2
    means[selected] -= perturbation
    return DiagonalGmm(
        np.concatenate([weights, weights[selected]], axis=1),
        np.concatenate([means, means[selected] + 2 * perturbation], axis=1),
        np.concatenate([gmm.variances, gmm.variances[selected]], axis=1),
    )


def _compute_logsumexp(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return logsumexp over axis 1, exp(terms - max) (in place of `terms`) and its sum."""
    maximum = terms.max(axis=1)
    terms -= maximum[:, None]
    np.exp(np.maximum(terms, MIN_EXPONENT, out=terms), out=terms)
    total = terms.sum(axis=1)
    return maximum + np.log(total), terms, total


def _expand_frames(frames: np.ndarray) -> np.ndarray:
    """Return [x, x^2, 1] (T, 2D + 1)."""
    return np.concatenate([frames, frames**2, np.ones((len(frames), 1))], 1, dtype=np.float32)
