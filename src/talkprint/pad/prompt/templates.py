"""Word templates for prompts in any language, trained from transcribed enrollment clips.

A template is a left-to-right chain of states, each the mean of frame embeddings. The embeddings
are a projection of the digit recognizer's hidden activations, and so need few examples.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from talkprint.core.tensors import Tensors, decode_json, encode_json
from talkprint.pad.prompt.alignment import align_states
from talkprint.pad.prompt.network import normalize_rows

FRAMES_PER_STATE = 2.5  # embeddings are 20 ms apart
MAX_STATES_PER_WORD = 40
TRAINING_ITERATIONS = 4
WINDOW_FRAMES = 10
"""The length of the window over which a mismatch is averaged: about one syllable."""
# Scores of states without a template, relative to the background codebook's cosine.
_SPEECH_IN_PAUSE, _SPEECH_IN_FILLER = -0.3, -0.15
_SPEECH_IN_UNTRAINED, _SILENCE_IN_UNTRAINED = -0.05, -0.3

type Templates = Mapping[str, np.ndarray]
"""The state means (states, D) of each word."""


@dataclass(frozen=True, eq=False)
class EmbeddedUtterance:
    """`embeddings` (T, D) of unit norm, every 20 ms, and the `words` that were said or requested.

    background: (T,), each frame's highest cosine with a codebook of general speech.
    is_speech: (T,), the VAD decisions.
    """

    embeddings: np.ndarray
    background: np.ndarray
    is_speech: np.ndarray
    words: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class WordAlignment:
    """Each word's `starts` (N,) and `ends` (N,) in frames, and the `score` of the worst window.

    The score is the mean cosine of the aligned states minus that of the best competing states.
    """

    starts: np.ndarray
    ends: np.ndarray
    score: float


def embed_utterance(
    activations: np.ndarray, is_speech: np.ndarray, words: Sequence[str], weights: Tensors
) -> EmbeddedUtterance:
    """Project `activations` (40 ms apart) and upsample them. `is_speech` is 10 ms apart."""
    projected = normalize_rows((activations - weights["pca.mean"]) @ weights["pca.axes"])
    midpoints = normalize_rows(projected + np.vstack([projected[1:], projected[-1:]]))
    is_speech = is_speech[::2].astype(bool)
    embeddings = np.hstack([projected, midpoints]).reshape(-1, projected.shape[1])[: len(is_speech)]
    background = (embeddings @ weights["codebook"].T).max(axis=1)
    return EmbeddedUtterance(embeddings, background, is_speech, tuple(words))


def fit_templates(utterances: Sequence[EmbeddedUtterance], priors: Templates) -> Templates:
    """Return templates of the words of `utterances` and `priors`, by segmental k-means.

    Each utterance is realigned with the templates of the other utterances, or it would keep its
    initial segmentation. A template of `priors` counts as one more example.
    """
    state_counts = _estimate_state_counts(utterances) | {w: len(m) for w, m in priors.items()}
    utterances = [
        utterance
        for utterance in utterances
        if np.count_nonzero(utterance.is_speech)
        >= sum(map(state_counts.__getitem__, utterance.words))
    ]
    sums = {word: FRAMES_PER_STATE * means.astype(float) for word, means in priors.items()}
    contributions: list[dict[str, np.ndarray]] = [{} for _ in utterances]
    for iteration in range(1 + TRAINING_ITERATIONS):
        for index, utterance in enumerate(utterances):
            for word, values in contributions[index].items():
                sums[word] = (sums[word] - values).round(6)  # exactly 0 if no other example
            if iteration == 0:
                path = _segment_uniformly(utterance, state_counts)
            else:
                templates = {word: normalize_rows(sums[word]) for word in utterance.words}
                path = _align_templates(utterance, templates, _SPEECH_IN_PAUSE)[0]
            contributions[index] = _sum_states(utterance, path, state_counts)
            for word, values in contributions[index].items():
                sums[word] = sums.get(word, 0) + values
    return {word: normalize_rows(sums[word]).astype(np.float32) for word in sorted(sums)}


def align_words(utterance: EmbeddedUtterance, templates: Templates) -> WordAlignment | None:
    """Align `utterance` to its words, allowing pauses between them and speech before and after.

    Every word must be in `templates`. Returns None if the utterance is too short for the words.
    """
    if len(utterance.embeddings) < sum(len(templates[word]) for word in utterance.words):
        return None
    path, scores = _align_templates(utterance, templates, _SPEECH_IN_FILLER)
    pauses = np.cumsum([0, *(len(templates[word]) + 1 for word in utterance.words)])
    starts, ends = np.searchsorted(path, pauses[:-1], "right"), np.searchsorted(path, pauses[1:])
    span = slice(starts[0], ends[-1])
    best = utterance.background[span]
    for means in templates.values():
        best = np.maximum(best, (utterance.embeddings[span] @ means.T).max(axis=1))
    margins = scores[span] + utterance.background[span] - best
    margins *= utterance.is_speech[span] | ~np.isin(path[span], pauses)
    window_means = np.convolve(margins, np.ones(WINDOW_FRAMES) / WINDOW_FRAMES)
    return WordAlignment(starts, ends, float(window_means.min()))


def serialize_templates(templates: Templates) -> Tensors:
    """Return `templates`, which must not be empty, as tensors."""
    return {
        "words": encode_json(list(templates)),
        "state_counts": np.array([len(means) for means in templates.values()], np.int32),
        "means": np.concatenate(list(templates.values())).astype(np.float16),
    }


def deserialize_templates(tensors: Tensors) -> Templates:
    means = np.split(tensors["means"].astype(np.float32), tensors["state_counts"].cumsum()[:-1])
    return dict(zip(decode_json(tensors["words"]), means, strict=True))


def _estimate_state_counts(utterances: Sequence[EmbeddedUtterance]) -> dict[str, int]:
    """Divide each utterance's speech among its words, in proportion to their spelling's length."""
    durations = defaultdict(list)
    for utterance in utterances:
        lengths = np.array([len(word) + 2 for word in utterance.words])
        frame_counts = np.count_nonzero(utterance.is_speech) * lengths / lengths.sum()
        for word, frame_count in zip(utterance.words, frame_counts, strict=True):
            durations[word].append(frame_count)
    return {
        word: int(
            np.clip(round(np.median(frame_counts) / FRAMES_PER_STATE), 2, MAX_STATES_PER_WORD)
        )
        for word, frame_counts in durations.items()
    }


def _segment_uniformly(utterance: EmbeddedUtterance, state_counts: Mapping[str, int]) -> np.ndarray:
    """Return a path (T,) that gives each word state an equal share of the speech frames."""
    pauses = np.cumsum([0, *(state_counts[word] + 1 for word in utterance.words)])
    states = np.setdiff1d(np.arange(pauses[-1]), pauses)
    frames = np.flatnonzero(utterance.is_speech)
    path = np.zeros(len(utterance.embeddings), int)
    path[frames] = states[np.arange(len(frames)) * len(states) // len(frames)]
    return path


def _sum_states(
    utterance: EmbeddedUtterance, path: np.ndarray, state_counts: Mapping[str, int]
) -> dict[str, np.ndarray]:
    """Return the sum of the embeddings that `path` assigns to each state of each word."""
    sums: dict[str, np.ndarray] = {}
    first_state = 1
    for word in utterance.words:
        states = first_state + np.arange(state_counts[word])
        sums[word] = (
            sums.get(word, 0) + (states[:, None] == path).astype(float) @ utterance.embeddings
        )
        first_state = states[-1] + 2
    return sums


def _align_templates(
    utterance: EmbeddedUtterance, templates: Templates, outer_speech_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best path (T,) through pause, word, pause, ..., pause, and its scores (T,)."""
    is_speech = utterance.is_speech[:, None]
    pause = np.where(is_speech, _SPEECH_IN_PAUSE, 0)
    untrained = np.where(is_speech, _SPEECH_IN_UNTRAINED, _SILENCE_IN_UNTRAINED)
    columns, is_optional = [pause], [True]
    for word in utterance.words:
        means = templates[word]
        cosines = utterance.embeddings @ means.T - utterance.background[:, None]
        columns += [np.where(means.any(axis=1), cosines, untrained), pause]
        is_optional += [False] * len(means) + [True]
    scores = np.hstack(columns)
    scores[:, [0, -1]] = np.where(is_speech, outer_speech_score, 0)
    path = align_states(scores, np.array(is_optional))
    assert path is not None  # the callers check the length
    return path, scores[np.arange(len(path)), path]
