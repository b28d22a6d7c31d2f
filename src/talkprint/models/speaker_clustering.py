"""Speaker clustering of segment embeddings: agglomerative, then HMM resegmentation.

The model: a segment's unit embedding is `sqrt(r) * speaker + sqrt(1 - r) * noise`, where the
reliability r grows with the segment's duration. Dividing a cosine by the attenuation
`sqrt(r1 * r2)` gives a similarity whose expectation is 1 within a speaker at every duration and
noise level, so one threshold serves all recordings.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from talkprint.models.projections import l2_normalize

BLOCK_SIZE = 400  # segments that are clustered at once; it bounds the quadratic cost
ITERATION_COUNT = 8
MIN_SEED_PRECISION = 0.5  # relative to the median; weaker segments start with no cluster


@dataclass(frozen=True, kw_only=True)
class ClusteringConfig:
    half_reliability_seconds: float = 1.0
    """The duration at which r is 0.5 in clean speech."""
    overlap_weight: float = 0.3
    """The factor on r for a segment of overlapped speech."""
    merge_threshold: float = 0.6
    """The similarity above which two clusters merge, if no speaker change lies between them."""
    change_margin: float = 0.25
    """Added to `merge_threshold` in proportion to the change probability between two clusters."""
    distinct_threshold: float = 0.9
    """Replaces both for two clusters that another modality tells apart."""
    similarity_deviation: float = 0.12
    """The standard deviation of a similarity, which favors merging small clusters."""
    acoustic_scale: float = 20.0
    """Converts a precision-weighted similarity to a log-likelihood."""
    switch_probabilities: tuple[float, float] = (0.3, 0.8)
    """The HMM's probability of a new speaker at a change probability of 0 and of 1."""
    singleton_similarity: float = 0.4
    """The similarity of a segment to a cluster that holds no other segment."""
    min_speaker_seconds: float = 1.0


@dataclass(frozen=True, eq=False)
class SegmentStatistics:
    """Sufficient statistics of N segments, in time order. Sums of rows describe clusters."""

    first_order: np.ndarray
    """(N, D): the precision times the unbiased estimate of the speaker's unit vector."""
    precisions: np.ndarray
    """(N,): r / (1 - r)."""
    durations: np.ndarray
    change_probabilities: np.ndarray
    """(N,): the probability that the previous segment has another speaker."""

    def __len__(self) -> int:
        return len(self.durations)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})


class SideInformation(Protocol):
    """Evidence from another modality, given the segments' speaker posteriors (N, S)."""

    def compute_log_likelihoods(self, posteriors: np.ndarray) -> np.ndarray:
        """Return (N, S), to be added to the acoustic log-likelihoods."""

    def find_distinct_speakers(self, posteriors: np.ndarray) -> np.ndarray:
        """Return (S, S) bool: the pairs that seem to be two people."""


def estimate_reliability_scale(
    embeddings: np.ndarray, durations: np.ndarray, weights: np.ndarray, config: ClusteringConfig
) -> float:
    """Return the factor on r in this recording: about 1 in clean speech and less in noise.

    It is the weighted median similarity of consecutive `embeddings` (N, D). `weights` (N,) are
    the probabilities that a segment and the previous one hold the same single speaker.
    """
    vectors = l2_normalize(embeddings)
    attenuation = np.sqrt(durations / (durations + config.half_reliability_seconds))
    similarities = (vectors[1:] * vectors[:-1]).sum(axis=1) / (attenuation[1:] * attenuation[:-1])
    pair_weights = weights[1:] * np.minimum(durations[1:], durations[:-1]) ** 2
    values, value_weights = np.append(similarities, 1), np.append(pair_weights, 2)  # the prior
    median = np.quantile(values, 0.5, weights=value_weights, method="inverted_cdf")
    return float(np.clip(median, 0.1, 1.2))


def compute_segment_statistics(
    embeddings: np.ndarray,
    durations: np.ndarray,
    change_probabilities: np.ndarray,
    scales: np.ndarray | float,
    config: ClusteringConfig,
) -> SegmentStatistics:
    """Return the statistics of `embeddings` (N, D), whose r is multiplied by `scales` (N,)."""
    reliability = scales * durations / (durations + config.half_reliability_seconds)
    reliability = reliability.clip(1e-3, 0.9).astype(np.float32)
    precisions = reliability / (1 - reliability)
    first_order = l2_normalize(embeddings) * (precisions / np.sqrt(reliability))[:, None]
    return SegmentStatistics(first_order, precisions, durations, change_probabilities)


def cluster_segments(statistics: SegmentStatistics, config: ClusteringConfig) -> np.ndarray:
    """Return the speaker index (N,) of each of N >= 1 segments, in time linear in N."""
    labels = np.zeros(0, int)
    for start in range(0, len(statistics), BLOCK_SIZE):
        block = statistics[start : start + BLOCK_SIZE]
        is_seed = block.precisions >= MIN_SEED_PRECISION * np.median(block.precisions)
        seeds = merge_clusters(
            block.first_order[is_seed],
            block.precisions[is_seed],
            config.merge_threshold + config.change_margin,
        )
        block_labels = np.full(len(block), -1)
        block_labels[is_seed] = seeds
        block_labels = refine_clusters(block, block_labels, config)
        labels = np.append(labels, block_labels + labels.max(initial=-1) + 1)
        if start:
            labels = _merge_labels(statistics[: len(labels)], labels, config)[labels]
    return labels if len(labels) <= BLOCK_SIZE else refine_clusters(statistics, labels, config)


def refine_clusters(
    statistics: SegmentStatistics,
    labels: np.ndarray,
    config: ClusteringConfig,
    side_information: SideInformation | None = None,
) -> np.ndarray:
    """Return new labels (N,), by alternating resegmentation, pruning and merging.

    A label of -1 is a segment that starts with no cluster.
    """
    posteriors = encode_one_hot(labels)
    for iteration in range(ITERATION_COUNT):
        posteriors = resegment(statistics, posteriors, config, side_information)
        labels = posteriors.argmax(axis=1)
        seconds = np.bincount(labels, statistics.durations, posteriors.shape[1])
        is_kept = seconds >= min(config.min_speaker_seconds, seconds.max())
        posteriors = posteriors[:, is_kept] + 1e-9
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        if 0 < iteration < ITERATION_COUNT - 1:
            labels = posteriors.argmax(axis=1)
            pairs = (
                side_information.find_distinct_speakers(posteriors) if side_information else None
            )
            posteriors = posteriors @ encode_one_hot(
                _merge_labels(statistics, labels, config, pairs)
            )
    return np.unique(posteriors.argmax(axis=1), return_inverse=True)[1]


def force_speaker_count(
    statistics: SegmentStatistics,
    labels: np.ndarray,
    speaker_count: int,
    config: ClusteringConfig,
    side_information: SideInformation | None = None,
) -> np.ndarray:
    """Return labels (N,) with `speaker_count` speakers, or N if there are fewer segments.

    Each step merges the pair that loses the least likelihood, or makes the split that gains most.
    """
    labels = labels.copy()
    while labels.max() + 1 > speaker_count:
        sums = encode_one_hot(labels).T @ statistics.first_order
        norms = np.linalg.norm(sums, axis=1)
        merged = np.sqrt((norms[:, None] ** 2 + norms**2 + 2 * sums @ sums.T).clip(0))
        losses = norms[:, None] + norms - merged + np.diag(np.full(len(sums), np.inf))
        target, source = divmod(int(losses.argmin()), len(sums))
        labels = np.unique(np.where(labels == source, target, labels), return_inverse=True)[1]
    while labels.max() + 1 < min(speaker_count, len(labels)):
        clusters = (np.flatnonzero(labels == label) for label in range(labels.max() + 1))
        splits = (_split_cluster(statistics, rows) for rows in clusters if len(rows) > 1)
        labels[max(splits, key=lambda split: split[0])[1]] = labels.max() + 1
    for _ in range(ITERATION_COUNT // 2):
        updated = resegment(statistics, encode_one_hot(labels), config, side_information)
        if len(np.unique(updated.argmax(axis=1))) <= labels.max():
            break
        labels = updated.argmax(axis=1)
    return labels


def merge_clusters(
    first_order: np.ndarray,
    precisions: np.ndarray,
    thresholds: np.ndarray | float,
    deviation: float = 0.0,
) -> np.ndarray:
    """Return the merged index (S,) of S clusters, by average linkage on the similarity.

    first_order, precisions: (S, D) and (S,), summed over each cluster's segments.
    thresholds: a scalar or (S, S). A merged cluster inherits the greater threshold.
    deviation: a pair also merges within this many times its relative standard error.
    """
    count = len(precisions)
    means, precisions = first_order / precisions[:, None], precisions.copy()
    similarities = means @ means.T
    thresholds = np.broadcast_to(thresholds, (count, count)).astype(float)
    np.fill_diagonal(thresholds, np.inf)

    def compute_priorities(rows: slice) -> np.ndarray:
        errors = compute_standard_errors(precisions[rows, None], precisions)
        is_mergeable = similarities[rows] + deviation * errors > thresholds[rows]
        return np.where(is_mergeable, similarities[rows], -np.inf)

    labels, priorities = np.arange(count), compute_priorities(slice(None))
    while priorities.flat[best := int(priorities.argmax())] > -np.inf:
        target, source = pair = list(divmod(best, count))
        linkage = precisions[pair] @ similarities[pair] / precisions[pair].sum()
        similarities[target] = similarities[:, target] = linkage
        thresholds[target] = thresholds[:, target] = thresholds[pair].max(axis=0)
        thresholds[source] = thresholds[:, source] = np.inf
        precisions[target] += precisions[source]
        priorities[target] = priorities[:, target] = compute_priorities(slice(target, target + 1))[
            0
        ]
        priorities[source] = priorities[:, source] = -np.inf
        labels[labels == source] = target
    return np.unique(labels, return_inverse=True)[1]


def compute_standard_errors(precisions: np.ndarray, other_precisions: np.ndarray) -> np.ndarray:
    """Return the standard error of two clusters' similarity, up to a constant factor."""
    return np.sqrt((1 + precisions + other_precisions) / (precisions * other_precisions))


def resegment(
    statistics: SegmentStatistics,
    posteriors: np.ndarray,
    config: ClusteringConfig,
    side_information: SideInformation | None = None,
) -> np.ndarray:
    """Return new speaker posteriors (N, S). Each segment is left out of its own centroid."""
    first_order, precisions = statistics.first_order, statistics.precisions[:, None]
    sums = posteriors.T @ first_order
    products, squares = first_order @ sums.T, (first_order**2).sum(axis=1, keepdims=True)
    norms = (sums**2).sum(axis=1) - 2 * posteriors * products + posteriors**2 * squares
    scores = (products - posteriors * squares) / np.sqrt(norms.clip(1e-4))
    support = (precisions.T @ posteriors - posteriors * precisions).clip(0)
    shrinkage = support / (support + 0.3 * np.median(precisions))
    singleton_scores = config.singleton_similarity * precisions * (posteriors > 0.5)
    scores = config.acoustic_scale * (shrinkage * scores + (1 - shrinkage) * singleton_scores)
    if side_information:
        scores += side_information.compute_log_likelihoods(posteriors)
    switches = np.interp(statistics.change_probabilities, (0, 1), config.switch_probabilities)
    return compute_posteriors(scores, switches)


def compute_posteriors(log_likelihoods: np.ndarray, switches: np.ndarray) -> np.ndarray:
    """Return the state posteriors (N, S) of an ergodic HMM, in O(N S).

    switches: (N,), the probability of leaving the previous state, for any other state alike.
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)) + 1e-20
    state_count = likelihoods.shape[1]
    if state_count == 1:
        return np.ones_like(likelihoods)
    enter = (switches / (state_count - 1)).tolist()
    stay = (1 - switches - enter).tolist()
    posteriors, message = np.empty_like(likelihoods), np.full(state_count, 1 / state_count)
    for index, row in enumerate(likelihoods):
        message = (message * stay[index] + enter[index]) * row
        posteriors[index] = message = message / message.sum()
    message = np.ones(state_count)
    for index in range(len(likelihoods) - 1, 0, -1):
        message = message * likelihoods[index]
        message = message * (stay[index] / message.sum()) + enter[index]
        posteriors[index - 1] *= message
    return posteriors / posteriors.sum(axis=1, keepdims=True)


def encode_one_hot(labels: np.ndarray) -> np.ndarray:
    """Return (N, S) float32 for labels (N,) below S. A label of -1 gives a row of zeros."""
    return (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)


def _merge_labels(
    statistics: SegmentStatistics,
    labels: np.ndarray,
    config: ClusteringConfig,
    is_distinct: np.ndarray | None = None,
) -> np.ndarray:
    """Return the merged index (S,) of each label. Detected changes raise a pair's threshold."""
    members = encode_one_hot(labels)
    counts = members[:-1].T @ members[1:]
    changes = members[:-1].T @ (members[1:] * statistics.change_probabilities[1:, None])
    change_rates = (changes + changes.T) / (counts + counts.T + 1)
    thresholds = config.merge_threshold + config.change_margin * change_rates
    if is_distinct is not None:
        thresholds[is_distinct] = config.distinct_threshold
    return merge_clusters(
        members.T @ statistics.first_order,
        members.T @ statistics.precisions,
        thresholds,
        config.similarity_deviation,
    )


def _split_cluster(statistics: SegmentStatistics, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the likelihood gain of a split along the principal axis, and the rows that leave."""
    first_order, precisions = statistics.first_order[rows], statistics.precisions[rows]
    total = first_order.sum(axis=0)
    deviations = first_order - np.outer(precisions, total / precisions.sum())
    order = np.argsort(deviations @ np.linalg.eigh(deviations.T @ deviations)[1][:, -1])
    sums = first_order[order].cumsum(axis=0)[:-1]
    gains = np.linalg.norm(sums, axis=1) + np.linalg.norm(total - sums, axis=1)
    return float(gains.max() - np.linalg.norm(total)), rows[order[: gains.argmax() + 1]]
