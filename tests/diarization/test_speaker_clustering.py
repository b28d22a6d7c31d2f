from itertools import combinations, product

import numpy as np
import pytest

from talkprint.models.projections import l2_normalize
from talkprint.models.speaker_clustering import (
    BLOCK_SIZE,
    ClusteringConfig,
    cluster_segments,
    compute_posteriors,
    compute_segment_statistics,
    estimate_reliability_scale,
    force_speaker_count,
    merge_clusters,
)

CONFIG = ClusteringConfig()


def draw_embeddings(labels, scale=1.0, shared=0.0):
    """Draw 1 s segments from the model. `shared` is the cosine between different speakers."""
    rng = np.random.default_rng(0)
    directions = l2_normalize(rng.standard_normal((max(labels) + 2, 128)))
    speakers = np.sqrt(1 - shared) * directions[:-1] + np.sqrt(shared) * directions[-1]
    noise, reliability = l2_normalize(rng.standard_normal((len(labels), 128))), 0.5 * scale
    return np.sqrt(reliability) * speakers[labels] + np.sqrt(1 - reliability) * noise


def draw_statistics(labels, scale=1.0, shared=0.0, changes=None):
    changes = np.zeros(len(labels)) if changes is None else changes
    embeddings = draw_embeddings(labels, scale, shared)
    return compute_segment_statistics(embeddings, np.ones(len(labels)), changes, scale, CONFIG)


def assert_same_partition(actual, expected):
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))


def test_posteriors_equal_sum_over_all_paths():
    rng = np.random.default_rng(0)
    log_likelihoods, switches = rng.normal(size=(5, 3)), rng.uniform(0.05, 0.9, 5)
    expected = np.zeros((5, 3))
    for path in product(range(3), repeat=5):
        transitions = np.where(np.diff(path), switches[1:] / 2, 1 - switches[1:])
        expected[range(5), path] += transitions.prod() * np.exp(
            log_likelihoods[range(5), path].sum()
        )
    expected /= expected.sum(axis=1, keepdims=True)
    assert compute_posteriors(log_likelihoods, switches) == pytest.approx(expected)


def test_merge_equals_naive_average_linkage():
    statistics = draw_statistics(np.arange(30) % 5)
    first_order, precisions = statistics.first_order, statistics.precisions
    clusters = [[index] for index in range(30)]

    def compute_similarity(pair):
        first, second = (first_order[rows].sum(0) / precisions[rows].sum() for rows in pair)
        return first @ second

    while compute_similarity(pair := max(combinations(clusters, 2), key=compute_similarity)) > 0.95:
        clusters = [rows for rows in clusters if rows not in pair] + [pair[0] + pair[1]]
    expected = [next(i for i, rows in enumerate(clusters) if row in rows) for row in range(30)]
    assert 5 < len(clusters) < 30
    assert_same_partition(merge_clusters(first_order, precisions, 0.95), expected)


@pytest.mark.parametrize("scale", [1.0, 0.6])
@pytest.mark.parametrize("speaker_count", [1, 2, 7])
def test_speaker_count_is_recovered_at_each_noise_level(speaker_count, scale):
    expected = np.arange(84) // 4 % speaker_count
    assert_same_partition(cluster_segments(draw_statistics(expected, scale), CONFIG), expected)


@pytest.mark.parametrize("scale", [1.0, 0.4])
def test_reliability_scale_is_estimated(scale):
    embeddings, ones = draw_embeddings(np.arange(200) // 8 % 3, scale), np.ones(200)
    assert estimate_reliability_scale(embeddings, ones, ones, CONFIG) == pytest.approx(
        scale, abs=0.1
    )


def test_speakers_keep_their_label_across_blocks():
    expected = np.arange(2 * BLOCK_SIZE + 1) // 5 % 20
    assert_same_partition(cluster_segments(draw_statistics(expected), CONFIG), expected)


def test_detected_changes_keep_similar_voices_apart():
    expected = np.arange(80) // 4 % 2
    changes = np.abs(np.diff(expected, prepend=0))
    assert cluster_segments(draw_statistics(expected, shared=0.7), CONFIG).max() == 0
    labels = cluster_segments(draw_statistics(expected, shared=0.7, changes=changes), CONFIG)
    assert_same_partition(labels, expected)


def test_single_distinct_segment_is_a_speaker():
    expected = np.array([0] * 10 + [1] + [0] * 10)
    assert_same_partition(cluster_segments(draw_statistics(expected), CONFIG), expected)


def test_forced_count_splits_and_merges():
    expected = np.arange(60) // 5 % 3
    statistics = draw_statistics(expected)
    for initial in np.zeros(60, int), np.arange(60) // 5:
        assert_same_partition(force_speaker_count(statistics, initial, 3, CONFIG), expected)
    assert len(set(force_speaker_count(statistics[:2], np.zeros(2, int), 5, CONFIG))) == 2
