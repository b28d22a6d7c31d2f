import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from talkprint.models.cohorts import compute_divergences, select_cohort
from talkprint.models.projections import apply_nap, fit_lda, fit_nap, fit_pca


def test_divergence_sums_both_log_ratios():
    assert compute_divergences(np.array([[-1.0, -4], [-7, -2]])).tolist() == [[0, 8], [8, 0]]


def test_cohort_has_five_close_and_five_far_maximally_spread_speakers():
    positions = np.array([1, 1.01, 1.02, -1.1, 2, -2, 3, -3, 4, -4, *range(10, 30)])
    cohort = select_cohort(np.abs(positions), np.abs(positions[:, None] - positions))
    assert len(set(cohort)) == 10
    assert cohort[:2].tolist() == [0, 3]  # the nearest, then the one farthest from it
    assert cohort[5] == 29
    assert max(cohort[:5]) < 10
    assert min(cohort[5:]) >= 20


@pytest.mark.parametrize("count", [1, 4, 7, 10])
def test_cohort_includes_all_of_ten_or_fewer_candidates(count):
    cohort = select_cohort(np.arange(count) + 1.0, np.ones((count, count)))
    assert sorted(cohort) == list(range(count))


def test_lda_equals_scikit_learn():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(6, 6))
    classes = [rng.normal(size=(80, 6)) @ mixing + rng.normal(size=6) for _ in range(4)]
    reference = LinearDiscriminantAnalysis().fit(np.vstack(classes), np.repeat(range(4), 80))
    axes = fit_lda(classes, 10, ridge=0)
    assert axes.shape == (6, 3)
    assert subspace_angles(axes, reference.scalings_).max() < 1e-4


def test_nap_attenuates_only_the_principal_axes():
    rows = np.random.default_rng(1).normal(size=(20_000, 4)) * [9, 4, 2, 1]
    assert apply_nap(rows, fit_nap(rows, 3)).std(axis=0) == pytest.approx([2, 2, 2, 1], rel=0.03)


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_pca_matches_svd(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    axes, variances = fit_pca(rows, 5)
    _, singular, expected = np.linalg.svd(rows)
    np.testing.assert_allclose(variances, singular[:5] ** 2 / len(rows))
    np.testing.assert_allclose(np.abs(axes @ expected[:5].T), np.eye(5), atol=1e-6)
