"""The vocabulary that a gallery's transcribed enrollment clips teach, beside the digits."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from talkprint.core.tensors import Tensors, decode_json, encode_json, select_prefix
from talkprint.core.text import DIGITS
from talkprint.features import ClipFeatures
from talkprint.features.audio.spectra import build_dct_basis
from talkprint.features.streams import compute_moving_average
from talkprint.pad.prompt.network import load_weights, run_network
from talkprint.pad.prompt.templates import (
    deserialize_templates,
    embed_utterance,
    fit_templates,
    serialize_templates,
)

MAX_TEACHING_WORDS, MAX_TEACHING_FRAMES = 30, 3000
"""A longer clip teaches nothing: its words cannot be located without a lexicon."""
MAX_EXAMPLES_PER_WORD = 12
"""A clip is skipped once all its words have this many examples, which bounds the training time."""


def extract_teaching_features(features: ClipFeatures) -> Tensors:
    """Return what a gallery stores to teach the clip's words, or {} if it teaches none."""
    mel = features.streams.get("mel")
    if not mel or len(mel) > MAX_TEACHING_FRAMES or not _is_teachable(features.words):
        return {}
    return {
        "words": encode_json(features.words),
        "log_mel": mel.values.astype(np.float16),
        "speech": features.streams["speech"].sample_at(mel.times),
    }


def fit_vocabulary(clips: Iterable[Tensors]) -> Tensors:
    """Return the templates of the digits and of the words of `clips`, or {} if they teach none.

    clips: results of `extract_teaching_features`. A format 1 clip has "cepstra" for "log_mel".
    """
    utterances, example_counts = [], Counter[str]()
    for clip in filter(None, clips):
        words = decode_json(clip["words"])
        if not _is_teachable(words):
            continue
        if min(example_counts[word] for word in set(words) - set(DIGITS)) < MAX_EXAMPLES_PER_WORD:
            example_counts.update(words)
            log_mel = clip["log_mel"] if "log_mel" in clip else _invert_cepstra(clip)
            activations = run_network(log_mel, load_weights()).activations
            utterances.append(embed_utterance(activations, clip["speech"], words, load_weights()))
    if not utterances:
        return {}
    digit_templates = deserialize_templates(select_prefix("digit_templates", load_weights()))
    return serialize_templates(fit_templates(utterances, digit_templates))


def find_untaught_words(words: Sequence[str], vocabulary: Tensors) -> list[str]:
    """Return the `words` that are neither digits nor in `vocabulary`, without duplicates."""
    known = {*DIGITS, *(decode_json(vocabulary["words"]) if vocabulary else ())}
    return [word for word in dict.fromkeys(words) if word not in known]


def _is_teachable(words: Sequence[str]) -> bool:
    return len(words) <= MAX_TEACHING_WORDS and not set(words) <= set(DIGITS)


def _invert_cepstra(clip: Tensors) -> np.ndarray:
    """Approximate the log mel energies from c1 to c19, with the VAD decisions in place of c0."""
    envelope = clip["cepstra"] @ build_dct_basis(20, 40)[1:]
    return envelope + 3 * compute_moving_average(clip["speech"], 5)[:, None]
