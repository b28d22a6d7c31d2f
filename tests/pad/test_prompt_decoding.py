"""The prompt check's dynamic programs, against enumeration of all paths."""

from itertools import groupby, product

import numpy as np
import pytest

from talkprint.pad.prompt.alignment import align_states
from talkprint.pad.prompt.digits import compute_posteriors, score_digits, sum_ctc_paths
from talkprint.pad.prompt.network import BLANK, FILLER, OH, load_weights, run_network
from talkprint.pad.prompt.templates import (
    EmbeddedUtterance,
    align_words,
    deserialize_templates,
    fit_templates,
    serialize_templates,
)


def collapse_path(path):
    return [state for state, _ in groupby(path)]


def create_posteriors(classes):
    """One confident frame for each of `classes`, between blank frames."""
    frames = [BLANK, *(each for label in classes for each in (label, BLANK, BLANK))]
    return compute_posteriors(25 * np.eye(FILLER + 1)[frames])


@pytest.mark.parametrize("seed", range(5))
def test_align_states_finds_best_path(seed):
    scores = np.random.default_rng(seed).normal(size=(5, 5))
    is_optional = np.array([True, False, True, False, True])
    paths = [
        path
        for path in product(range(5), repeat=5)
        if sorted(path) == list(path) and {1, 3} <= set(path)
    ]
    expected = max(paths, key=lambda path: scores[range(5), path].sum())
    assert tuple(align_states(scores, is_optional)) == expected
    assert align_states(scores[:1], is_optional) is None


def test_sum_ctc_paths_equals_enumeration():
    scores = np.random.default_rng(0).normal(size=(5, 3))
    paths = [p for p in product(range(3), repeat=5) if sorted(p) == list(p) and 1 in p]
    expected = np.logaddexp.reduce([scores[range(5), path].sum() for path in paths])
    assert sum_ctc_paths(scores) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [0.5, 4])
def test_confidence_is_at_most_ctc_posterior(scale):
    """So the confidences of all prompts sum to at most 1, which bounds a replay's chance."""
    posteriors = compute_posteriors(scale * np.random.default_rng(0).normal(size=(4, FILLER + 1)))
    gap = np.logaddexp(posteriors.blank, posteriors.filler)
    probabilities = np.exp(np.column_stack([posteriors.digits, gap]))
    totals = np.zeros((10, 10))
    for path in product(range(11), repeat=4):
        if len(digits := [label for label in collapse_path(path) if label < 10]) == 2:
            totals[*digits] += probabilities[range(4), path].prod()
    for digits, total in np.ndenumerate(totals):
        assert np.exp(score_digits(posteriors, digits).log_confidences.sum()) <= total + 1e-12


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([5, 1, 1, 8], True),
        ([5, OH, 1, 8], True),
        ([FILLER, FILLER, 5, 1, 1, 8, FILLER], True),
        ([5, 1, FILLER, 1, 8], True),
        ([5, 1, *[FILLER] * 5, 1, 8], False),
        ([5, 1, 2, 8], False),
        ([5, 1, 8], False),
        ([5, 1, 1, 8, 8], False),
        ([5, 1, 8, 1], False),
    ],
)
def test_only_prompted_digits_are_confident(classes, expected):
    scores = score_digits(create_posteriors(classes), [4, 0, 0, 7])
    assert (np.exp(scores.log_confidences.sum()) > 0.01) == expected


def test_low_confidence_locates_wrong_digit():
    scores = score_digits(create_posteriors([5, 3, 8]), [4, 9, 7])
    assert (np.exp(scores.log_confidences) > 0.5).tolist() == [True, False, True]


def test_network_is_invariant_to_gain():
    log_mel = np.random.default_rng(0).normal(size=(101, 40))
    quiet, loud = (run_network(log_mel + gain, load_weights()).logits for gain in (-9, 5))
    assert quiet.shape == (26, FILLER + 1)
    np.testing.assert_allclose(quiet, loud, atol=1e-3)


def test_templates_recover_word_boundaries_from_transcripts():
    phones = {"ab": [1, 2, 3], "cd": [4, 5], "ef": [6, 7, 8, 9]}

    def embed_words(spoken, requested=None):
        classes = np.repeat([0, *(phone for word in spoken for phone in phones[word]), 0], 5)
        background = np.full(len(classes), 0.5)
        return EmbeddedUtterance(np.eye(10)[classes], background, classes > 0, requested or spoken)

    transcripts = ("ab", "cd", "ef"), ("ef", "ab"), ("cd", "ab"), ("ef", "cd"), ("cd", "ef", "ab")
    templates = fit_templates([embed_words(words) for words in transcripts], {})
    templates = deserialize_templates(serialize_templates(templates))
    alignment = align_words(embed_words(("ef", "cd", "ab")), templates)
    assert alignment.starts.tolist() == pytest.approx([5, 25, 35], abs=1)
    wrong = align_words(embed_words(("ef", "cd", "ab"), ("ef", "ab", "ab")), templates)
    assert wrong.score < -0.5 < alignment.score
