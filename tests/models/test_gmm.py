import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from talkprint.models import gmm
from talkprint.models.gmm import DiagonalGmm, accumulate_statistics, map_adapt_means, update_gmm
from talkprint.models.training import train_gmm


def create_random_gmm(rng, state_count=3, component_count=4, dimension=5):
    shape = state_count, component_count, dimension
    weights = rng.dirichlet(np.ones(component_count), state_count)
    return DiagonalGmm(weights, rng.normal(size=shape), rng.uniform(0.3, 2, shape))


def compute_naive_log_density(model, frames):
    component_densities = norm.logpdf(
        frames[:, None, None], model.means, np.sqrt(model.variances)
    ).sum(axis=3)
    return logsumexp(component_densities, b=model.weights, axis=2)


@pytest.mark.parametrize("block_elements", [24, 1 << 20])
def test_density_equals_the_formula(monkeypatch, block_elements):
    monkeypatch.setattr(gmm, "MAX_BLOCK_ELEMENTS", block_elements)
    rng = np.random.default_rng(0)
    model, frames = create_random_gmm(rng), rng.normal(size=(21, 5))
    assert model.compute_log_density(frames) == pytest.approx(
        compute_naive_log_density(model, frames), rel=1e-5
    )


def test_batched_densities_match_single_speaker_densities():
    rng = np.random.default_rng(1)
    model, frames, means = (
        create_random_gmm(rng),
        rng.normal(size=(9, 5)),
        rng.normal(size=(6, 3, 4, 5)),
    )
    batched = model.compute_adapted_log_densities(frames, means)
    for speaker, speaker_means in enumerate(means):
        expected = compute_naive_log_density(
            DiagonalGmm(model.weights, speaker_means, model.variances), frames
        )
        assert batched[..., speaker] == pytest.approx(expected, rel=1e-5)


def test_em_increases_likelihood_monotonically():
    rng = np.random.default_rng(2)
    model, frames, log_likelihoods = (
        create_random_gmm(rng, state_count=1),
        rng.normal(size=(400, 5)) ** 3,
        [],
    )
    for _ in range(15):
        statistics = accumulate_statistics(model, frames)
        log_likelihoods.append(statistics.log_likelihood)
        model = update_gmm(model, statistics, np.full(5, 0.01))
    assert np.diff(log_likelihoods).min() > -1e-2
    assert log_likelihoods[-1] > log_likelihoods[0] + 100


def test_training_recovers_a_known_mixture():
    rng = np.random.default_rng(3)
    frames = np.vstack([rng.normal([-4, 4], 1, (3000, 2)), rng.normal([4, 0], 0.5, (1000, 2))])
    model = train_gmm(frames, 2, iterations=15)
    order = model.means[0, :, 0].argsort()
    assert model.weights[0, order] == pytest.approx([0.75, 0.25], abs=0.01)
    assert model.means[0, order] == pytest.approx(np.array([[-4, 4], [4, 0]]), abs=0.1)
    assert model.variances[0, order, 1] == pytest.approx([1, 0.25], rel=0.15)


def test_identical_frames_give_finite_densities():
    assert np.isfinite(train_gmm(np.ones((5, 3)), 8).compute_log_density(np.zeros((2, 3)))).all()


def test_map_moves_mean_halfway_at_relevance_count():
    ubm = DiagonalGmm(np.ones((1, 1)), np.zeros((1, 1, 1)), np.ones((1, 1, 1)))
    assert map_adapt_means(
        ubm, accumulate_statistics(ubm, np.full((8, 1), 2.0)), 8
    ).means.item() == pytest.approx(1)


def test_map_adapts_unobserved_state_from_nearby_state():
    ubm = DiagonalGmm(np.ones((3, 1)), np.array([0, 0.5, 10]).reshape(3, 1, 1), np.ones((3, 1, 1)))
    statistics = accumulate_statistics(ubm, np.full((8, 1), 2.0), np.tile([1, 0, 0], (8, 1)))
    correlated, independent = (
        map_adapt_means(ubm, statistics, 8, prior_correlation=s).means - ubm.means for s in (0.7, 0)
    )
    assert correlated.ravel() == pytest.approx([1, 0.7, 0], abs=0.02)
    assert independent.ravel() == pytest.approx([1, 0, 0])


def test_tensors_round_trip_under_stored_keys():
    model = create_random_gmm(np.random.default_rng(4))
    tensors = model.to_tensors()
    assert list(tensors) == ["weights", "means", "variances"]
    restored = DiagonalGmm.from_tensors(tensors)
    for name in tensors:
        assert getattr(restored, name) == pytest.approx(getattr(model, name), rel=1e-6)
