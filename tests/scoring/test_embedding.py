"""The score of an embedding expert, on vectors whose geometry is known."""

import numpy as np
import pytest

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import stack_tensors
from talkprint.experts.base import BackgroundSpeaker
from talkprint.experts.embedding import COHORT, EMBEDDINGS, EmbeddingExpert, compute_within_cosine
from talkprint.models.projections import l2_normalize

DIMENSION = 400


class VectorExpert(EmbeddingExpert):
    def extract_features(self, state, features, *, enrolling):
        return features

    def measure_trials(self, references, reference_quality, probe):
        return {}


def draw_embeddings(rng, person_count, shared):
    """Return (people, 4 clips, D). Half of what is not `shared` depends on the person."""
    people = rng.normal(size=(person_count, 1, DIMENSION))
    return l2_normalize(shared + people + rng.normal(size=(person_count, 4, DIMENSION)))


def wrap_clips(rows):
    return [ExpertFeatures({EMBEDDINGS: row[None]}, 1.0) for row in rows]


def score_people(state, embeddings):
    """Return the scores of each person's last clip against everyone's first three."""
    expert = VectorExpert()
    references = [expert.create_reference(state, wrap_clips(rows[:3])) for rows in embeddings]
    probes, stack = wrap_clips(embeddings[:, 3]), stack_tensors(references)
    return np.array([expert.score_probe(state, stack, probe)[0] for probe in probes])


def test_score_and_within_cosine_equal_pairwise_means():
    embeddings = draw_embeddings(np.random.default_rng(0), 5, 0)
    cosines = np.einsum("id,jcd->ijc", embeddings[:, 3], embeddings[:, :3]).mean(axis=2)
    assert score_people({}, embeddings) == pytest.approx(-np.log(1 - cosines), abs=1e-5)
    reference = VectorExpert().create_reference({}, wrap_clips(embeddings[0]))
    expected = (embeddings[0] @ embeddings[0].T)[np.triu_indices(4, 1)].mean()
    assert compute_within_cosine(reference, 4) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shared_scale", [1, 3, 30])
def test_common_mean_of_all_embeddings_does_not_raise_scores(shared_scale):
    rng = np.random.default_rng(0)
    shared = shared_scale * rng.normal(size=DIMENSION)
    state = {COHORT: draw_embeddings(rng, 12, shared)[:, 0]}
    scores, targets = score_people(state, draw_embeddings(rng, 30, shared)), np.eye(30, dtype=bool)
    assert 0.2 < scores[~targets].mean() < -np.log(0.7)
    assert scores[targets].mean() - scores[~targets].mean() == pytest.approx(np.log(2), abs=0.08)


def test_site_training_removes_shared_direction():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=DIMENSION)
    speakers = [BackgroundSpeaker(wrap_clips(r), []) for r in draw_embeddings(rng, 30, shared)]
    state, targets = VectorExpert().train_background(speakers), np.eye(30, dtype=bool)
    for offset in shared, 0:  # people of another site must not become alike
        scores = score_people(state, draw_embeddings(rng, 30, offset))
        assert abs(scores[~targets].mean()) < 0.05
        assert scores[targets].mean() > 0.6
