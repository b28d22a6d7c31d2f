"""Creates prompts, and decides whether a clip says one."""

import math
import secrets
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talkprint.core.results import PromptCheck, PromptWord
from talkprint.core.tensors import Tensors
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.core.types import Modality
from talkprint.errors import TalkprintError
from talkprint.features import ClipFeatures
from talkprint.pad.prompt.digits import compute_posteriors, score_digit_in_range, score_digits
from talkprint.pad.prompt.network import SUBSAMPLING, load_weights, run_network
from talkprint.pad.prompt.teaching import find_untaught_words
from talkprint.pad.prompt.templates import align_words, deserialize_templates, embed_utterance

MAX_PROMPT_WORDS = 100
DEFAULT_DIGIT_COUNT = 5
"""Of a challenge. A recording passes at most 1 / `PromptConfig.pass_confidence` of 10^5 prompts."""
# CTC emits a digit near its onset and gives no duration, so these 10 ms frames are assumed.
_FRAMES_BEFORE_EMISSION, _FRAMES_AFTER_EMISSION = 10, 35
_CONFIDENCE_GROUP_SIZE = 6  # a longer prompt's confidence is that of its 6 least certain digits


@dataclass(frozen=True)
class PromptConfig:
    pass_confidence: float = 0.02
    """The posterior that the digits must reach together."""
    fail_confidence: float = 1e-4
    pass_template_score: float = -0.36
    """For a prompt with taught words: the `WordAlignment.score` that it must reach."""
    fail_template_score: float = -0.5
    min_snr_db: float = 5
    """Below it, no prompt passes."""
    clean_snr_db: float = 15
    """Below it, a mismatch is "unsure" and not "fail"."""


class _Match(NamedTuple):
    """For N words, `frame_ranges` (N, 2) of the "mel" stream, and confidences of the digits."""

    frame_ranges: np.ndarray
    confidences: list[float | None]
    template_score: float = 0.0


def random_prompt(digits: int = 4) -> str:
    """Return random digits, such as "four seven one nine". Use a new prompt for each attempt."""
    if not isinstance(digits, int) or not 1 <= digits <= MAX_PROMPT_WORDS:
        raise TalkprintError(f"digits must be from 1 to {MAX_PROMPT_WORDS}, got {digits!r}.")
    return " ".join(secrets.choice(DIGITS) for _ in range(digits))


def validate_prompt(text: str | None) -> None:
    """Raise TalkprintError if `text` is too long, or empty, which would skip the check."""
    word_count = len(tokenize_text(text))
    if text is not None and not word_count:
        raise TalkprintError(f"text {text!r:.40} has no words. Give some, or omit it.")
    if word_count > MAX_PROMPT_WORDS:
        raise TalkprintError(f"text must have at most {MAX_PROMPT_WORDS} words, got {word_count}.")


def check_prompt(features: ClipFeatures, vocabulary: Tensors, config: PromptConfig) -> PromptCheck:
    """Check that the audio says `features.words`, in any voice, and locate each word.

    vocabulary: the result of `fit_vocabulary`.
    """
    if not (words := features.words):
        return PromptCheck("skipped", reason="no text was given")
    if len(words) > MAX_PROMPT_WORDS:
        return PromptCheck("unsure", reason=f"at most {MAX_PROMPT_WORDS} words can be checked")
    if untaught := find_untaught_words(words, vocabulary):
        return PromptCheck(
            "unsure", reason=f"no enrollment taught {', '.join(map(repr, untaught))}"
        )
    if not (mel := features.streams.get("mel")):
        cause = features.failures.get(Modality.AUDIO)
        return PromptCheck(
            "unsure", reason=cause.message if cause else "the features are precomputed"
        )
    is_digits = set(words) <= set(DIGITS)
    match = _match_digits(features) if is_digits else _match_templates(features, vocabulary)
    if match is None:
        return PromptCheck("fail", reason=f"the audio is too short for {len(words)} words")
    times = mel.times.take(match.frame_ranges, mode="clip").tolist()
    located = tuple(
        PromptWord(word, start, end, confidence)
        for word, (start, end), confidence in zip(words, times, match.confidences, strict=True)
    )
    lowest = sorted(value for value in match.confidences if value is not None)
    confidence = math.prod(lowest[:_CONFIDENCE_GROUP_SIZE])
    score = confidence if is_digits else match.template_score
    snr_db = config.clean_snr_db if features.quality.snr_db is None else features.quality.snr_db
    if (
        snr_db >= config.min_snr_db
        and confidence >= config.pass_confidence
        and match.template_score >= config.pass_template_score
    ):
        return PromptCheck("pass", score, words=located)
    if snr_db < config.clean_snr_db:
        reason = f"SNR is {snr_db:.0f} dB, too low to verify the words: move closer"
        return PromptCheck("unsure", score, reason, located)
    if confidence < config.fail_confidence or match.template_score < config.fail_template_score:
        return PromptCheck("fail", score, "other words were said", located)
    return PromptCheck(
        "unsure", score, "the words are unclear: say them again, one by one", located
    )


def _match_digits(features: ClipFeatures) -> _Match | None:
    output = run_network(features.streams["mel"].values, load_weights())
    scores = score_digits(compute_posteriors(output.logits), [*map(DIGITS.index, features.words)])
    if scores is None:
        return None
    emissions = SUBSAMPLING * scores.frames
    starts, ends = emissions - _FRAMES_BEFORE_EMISSION, emissions + _FRAMES_AFTER_EMISSION
    ends[:-1] = np.minimum(ends[:-1], starts[1:])
    return _Match(np.column_stack([starts, ends]), np.exp(scores.log_confidences).tolist())


def _match_templates(features: ClipFeatures, vocabulary: Tensors) -> _Match | None:
    """Align every word by its template. Digits must also satisfy the digit recognizer."""
    mel, weights = features.streams["mel"], load_weights()
    output = run_network(mel.values, weights)
    is_speech = features.streams["speech"].sample_at(mel.times)
    utterance = embed_utterance(output.activations, is_speech, features.words, weights)
    alignment = align_words(utterance, deserialize_templates(vocabulary))
    if alignment is None:
        return None
    frame_ranges = 2 * np.column_stack([alignment.starts, alignment.ends])
    posteriors = compute_posteriors(output.logits)
    confidences = [
        math.exp(
            score_digit_in_range(posteriors, DIGITS.index(word), slice(max(start - 1, 0), end + 1))
        )
        if word in DIGITS
        else None
        for word, (start, end) in zip(features.words, frame_ranges // SUBSAMPLING, strict=True)
    ]
    return _Match(frame_ranges, confidences, alignment.score)
