"""The prompt check on speech, and the binding of a decision to the prompt's span."""

from dataclasses import replace

import numpy as np
import pytest
from digit_clips import join_digits, read_samples

from talkprint import Clip, Gallery, TalkprintError, random_prompt, read_corpus
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.evaluation.attacks import draw_near_misses
from talkprint.features import extract_features
from talkprint.media import SAMPLE_RATE, read
from talkprint.pad.prompt import (
    DEFAULT_DIGIT_COUNT,
    PromptConfig,
    check_prompt,
    extract_teaching_features,
    find_untaught_words,
    fit_vocabulary,
)
from talkprint.synthetic import SyntheticSpeaker

PROMPT = "four seven one nine two six five"
SENTENCE = "abre la puerta por favor"
FILLER = "there good morning voice puerta"  # whose pseudo-random phones are unlike any digit


def extract_audio(samples, text=""):
    features = extract_features(Clip(audio=samples, sample_rate=SAMPLE_RATE))
    return replace(features, words=tokenize_text(text))


def run_check(features, words=None, vocabulary=None):
    features = replace(features, words=words or features.words)
    return check_prompt(features, vocabulary or {}, PromptConfig())


def concatenate_clips(first, second):
    frames = np.concatenate([first.frames, second.frames])
    return replace(first, audio=np.concatenate([first.audio, second.audio]), frames=frames)


def test_default_challenge_bounds_replays_at_one_in_a_thousand():
    prompts = [random_prompt(DEFAULT_DIGIT_COUNT).split() for _ in range(200)]
    assert {len(words) for words in prompts} == {DEFAULT_DIGIT_COUNT}
    assert {word for words in prompts for word in words} == set(DIGITS)
    assert 1 / PromptConfig().pass_confidence / 10**DEFAULT_DIGIT_COUNT <= 1e-3


def test_prompt_length_is_limited(enrolled_gallery, synthesize_clip):
    with pytest.raises(TalkprintError, match="1 to 100"):
        random_prompt(0)
    with pytest.raises(TalkprintError, match="got 101"):
        enrolled_gallery.verify("ada", synthesize_clip(0, 3), text="1" * 101)
    assert (
        enrolled_gallery.verify("ada", synthesize_clip(0, 3), text=random_prompt(100)).decision
        == "reject"
    )


def test_held_out_speakers_pass_only_their_digits(data_directory):
    rng, near_miss_outcomes = np.random.default_rng(0), []
    for speaker_index in range(2, 26, 3):
        text = " ".join(rng.choice(DIGITS, 5))
        features = extract_audio(
            join_digits(data_directory, text, speaker_index=speaker_index), text
        )
        assert run_check(features).outcome == "pass"
        prompts = draw_near_misses(features.words, rng).values()
        near_miss_outcomes += [run_check(features, prompt).outcome for prompt in prompts]
    assert len(near_miss_outcomes) == 32
    assert near_miss_outcomes.count("pass") <= 1


def test_oh_pauses_and_fillers_pass_and_are_outside_the_span(data_directory):
    entries = {entry.id: entry for entry in read_corpus(data_directory / "an4")}
    assert entries["fbbh/cen6.opus"].text == "one five oh four four"
    assert (
        run_check(extract_audio(read_samples(entries["fbbh/cen6.opus"].clip), "15044")).outcome
        == "pass"
    )
    filler = read_samples(entries["fash/an251.opus"].clip)  # "yes"
    filler *= 0.5 / np.abs(filler).max()
    first, second = (
        join_digits(data_directory, "three eight"),
        join_digits(data_directory, "six nine one"),
    )
    samples = np.concatenate([filler, first, np.tile(first[:4000], 6), second, filler])
    check = run_check(extract_audio(samples, "38691"))
    assert check.outcome == "pass"
    assert len(filler) < check.words[0].start * SAMPLE_RATE
    assert check.words[-1].end * SAMPLE_RATE < len(samples) - len(filler)
    assert check.words[2].start - check.words[1].end > 1.5
    assert min(word.confidence for word in check.words) > 0.5


def test_prompt_in_loud_noise_is_unsure(data_directory):
    samples = join_digits(data_directory, PROMPT)
    noise = np.random.default_rng(0).normal(0, samples.std(), len(samples))
    assert run_check(extract_audio(samples + noise, PROMPT)).outcome == "unsure"


def test_taught_words_are_verified_in_order(enrolled_gallery, synthesize_clip):
    clip = synthesize_clip(0, 3, SENTENCE)
    assert enrolled_gallery.verify("ada", clip, text=SENTENCE).checks["prompt"].outcome == "unsure"
    assert enrolled_gallery.inspect(clip, text=f"{SENTENCE} 4").untaught == SENTENCE.split()
    enrolled_gallery.enroll(
        "ada", [synthesize_clip(0, take, SENTENCE) for take in range(3)], text=SENTENCE
    )
    assert enrolled_gallery.verify("ada", clip, text=SENTENCE).accepted
    assert (
        enrolled_gallery.verify("ada", clip, text="favor por abre la puerta")
        .checks["prompt"]
        .has_objection
    )


def test_taught_words_recombine_with_each_other_and_with_digits():
    words, rng = ["uno", "dos", "tres", "cuatro", "cinco", "五"], np.random.default_rng(0)

    def synthesize_features(text, seed):
        return extract_audio(SyntheticSpeaker(1).synthesize_audio(text, seed), text)

    clips = [synthesize_features(" ".join(rng.permutation(words)), seed) for seed in range(5)]
    vocabulary = fit_vocabulary(map(extract_teaching_features, clips))
    probe = synthesize_features("tres 五 seven uno", 9)
    assert run_check(probe, vocabulary=vocabulary).outcome == "pass"
    for text in "cinco 五 seven uno", "tres 五 two uno", "tres 五 uno", "tres dos 五 seven uno":
        assert run_check(probe, tokenize_text(text), vocabulary).has_objection, text


def test_grid_sentences_of_another_session_pass(data_directory):
    sessions = {"1": [], "2": []}
    for entry in read_corpus(data_directory / "grid"):
        sessions[entry.session].append(extract_audio(read_samples(entry.clip), entry.text))
    vocabulary = fit_vocabulary(map(extract_teaching_features, sessions["1"]))
    probes = [probe for probe in sessions["2"] if not find_untaught_words(probe.words, vocabulary)]
    passed = [probe for probe in probes if not run_check(probe, None, vocabulary).has_objection]
    assert len(passed) >= 0.6 * len(probes) > 6
    assert all(
        run_check(probe, sessions["1"][0].words, vocabulary).has_objection for probe in probes
    )


@pytest.mark.parametrize("voice_only", [False, True])
def test_evidence_outside_the_prompt_does_not_count(enrolled_gallery, synthesize_clip, voice_only):
    replay = synthesize_clip(0, 3, FILLER)
    spliced = concatenate_clips(replay, synthesize_clip(4, 3, "four seven one nine"))
    result = enrolled_gallery.verify("ada", spliced, text="4719", voice_only=voice_only)
    assert result.checks["prompt"].outcome == "pass"
    assert not result.accepted
    assert result.llr < 0 < enrolled_gallery.verify("ada", replay, voice_only=voice_only).llr


def test_other_speaker_outside_the_prompt_is_ignored(enrolled_gallery, synthesize_clip):
    clip = concatenate_clips(synthesize_clip(4, 3, FILLER), synthesize_clip(0, 3))
    expected = enrolled_gallery.verify(
        "ada", synthesize_clip(0, 3), text=PROMPT, voice_only=True
    ).llr
    assert (
        enrolled_gallery.verify("ada", clip, text=PROMPT, voice_only=True).llr > 0.6 * expected > 0
    )


@pytest.mark.parametrize("case", ["ended", "ended_midway", "frozen"])
def test_prompt_needs_live_lips_throughout(enrolled_gallery, synthesize_clip, case):
    prompted = synthesize_clip(0, 3)
    frames = {
        "ended": prompted.frames[:0],
        "ended_midway": prompted.frames[: len(prompted.frames) * 2 // 3],
        "frozen": prompted.frames[[0] * len(prompted.frames)],
    }[case]
    clip = concatenate_clips(synthesize_clip(0, 3, FILLER), prompted)
    clip = replace(clip, frames=np.concatenate([synthesize_clip(0, 3, FILLER).frames, frames]))
    result = enrolled_gallery.verify("ada", clip, text=PROMPT)
    assert result.checks["prompt"].outcome == "pass"
    assert result.checks["movement" if case == "frozen" else "picture"].has_objection
    assert not result.accepted


def test_speech_without_lips_counts_only_for_voice_only(enrolled_gallery, synthesize_clip):
    impostor = synthesize_clip(4, 3, "four seven one")
    audio = np.concatenate(
        [impostor.audio, *(synthesize_clip(0, take).audio for take in (3, 4, 3, 4))]
    )
    clip = replace(impostor, audio=audio)
    voice_llrs = [
        enrolled_gallery.verify("ada", clip, voice_only=each).evidence["voice"].llr
        for each in (False, True)
    ]
    assert voice_llrs[0] < 0 < voice_llrs[1]


def test_replay_followed_by_real_digits_is_not_accepted(data_directory, tmp_path):
    directory = data_directory / "deepfake-timit" / "fjas0"
    gallery = Gallery(tmp_path / "g.db")
    gallery.enroll("ada", sorted(directory.glob("sa*.avi")))
    frames = np.array([frame.rgb() for frame in read(directory / "sx230.avi", audio=False)])
    audio = np.concatenate(
        [read_samples(directory / "sx230.avi"), read_samples(data_directory / "an4/fejs/cen3.opus")]
    )
    clip = Clip(audio=audio, sample_rate=SAMPLE_RATE, frames=frames, frame_rate=25)
    assert not gallery.verify("ada", clip, text="1065").accepted
