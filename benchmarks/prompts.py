"""How often the prompt check passes the right words, and near misses.

python benchmarks/prompts.py [digits] [noise] [fillers] [taught]
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
from common import print_markdown, select_sections, split_by_session
from paths import DATA

from talkprint import Clip, read_corpus
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.evaluation.attacks import NEAR_MISSES, draw_near_misses
from talkprint.features import extract_features
from talkprint.media import SAMPLE_RATE, read
from talkprint.pad import prompt

STRING_COUNT = 192  # for each corpus of isolated digits
NEAR_MISS_DRAWS = 2  # of each kind, for each clip
SNR_DB, BABBLE_SPEAKER_COUNT = 10, 6
COMMAND_WORDS = "yes", "no", "go", "help", "stop", "start", "repeat", "erase", "enter"
CONFIG = prompt.PromptConfig()


@cache
def read_samples(clip):
    return np.concatenate([block.samples for block in read(clip, video=False)])


def extract_audio(samples, words):
    return replace(extract_features(Clip(audio=samples, sample_rate=SAMPLE_RATE)), words=words)


def read_speakers(corpus, selection=slice(None)):
    """Return the entries of each speaker in `selection`, a slice of the sorted IDs."""
    entries = defaultdict(list)
    for entry in read_corpus(DATA / corpus):
        entries[entry.speaker].append(entry)
    return [entries[speaker] for speaker in sorted(entries)[selection]]


def join_digits(speakers):
    """Yield strings of the default length, with pauses of up to 0.2 s and noise at 40 dB."""
    rng = np.random.default_rng(0)
    for entries in speakers * (STRING_COUNT // len(speakers)):
        digits = [entries[i] for i in rng.choice(len(entries), prompt.DEFAULT_DIGIT_COUNT)]
        parts = [np.pad(read_samples(e.clip), (0, rng.integers(SAMPLE_RATE // 5))) for e in digits]
        samples = np.pad(np.concatenate(parts), SAMPLE_RATE // 4)
        yield (
            samples + rng.normal(0, samples.std() / 100, len(samples)),
            tuple(e.text for e in digits),
        )


@cache
def load_strings():
    """Return (samples, words) pairs by corpus. No speaker is in the recognizer's training data."""
    calls = read_corpus(DATA / "call-digits")
    return {
        "audiomnist": list(join_digits(read_speakers("audiomnist", slice(2, None, 3)))),
        "fsdd": list(join_digits(read_speakers("fsdd"))),
        "call-digits": [(read_samples(entry.clip), tokenize_text(entry.text)) for entry in calls],
    }


def format_rate(values):
    return f"{np.mean(values):.1%} ({sum(values)}/{len(values)})"


def measure_row(label, strings):
    rng, passes = np.random.default_rng(0), defaultdict(list)
    for samples, words in strings:
        features, trials = extract_audio(samples, words), [("right", words)]
        for _ in range(NEAR_MISS_DRAWS):
            trials += draw_near_misses(words, rng).items()
        for kind, requested in trials:
            check = prompt.check_prompt(replace(features, words=requested), {}, CONFIG)
            passes[kind].append(check.outcome == "pass")
    return [label, *(format_rate(passes[kind]) for kind in ("right", *NEAR_MISSES))]


def print_rates(title, strings_by_label):
    rows = (measure_row(label, strings) for label, strings in strings_by_label)
    print_markdown(title, ["Clips", "right", *NEAR_MISSES], rows)


def measure_digits():
    print_rates("Prompts that pass.", load_strings().items())


def measure_noise():
    """The babble is from speechocean762 speakers, on whom the recognizer is not trained."""
    rng = np.random.default_rng(0)
    voices = [e.clip for e in read_corpus(DATA / "voices") if e.speaker.startswith("ocean")][::25]

    def add_noise(samples, kind):
        noise = rng.normal(size=len(samples))
        if kind == "babble":
            indices = rng.choice(len(voices), BABBLE_SPEAKER_COUNT, replace=False)
            sources = [read_samples(voices[index]) for index in indices]
            noise = sum(
                np.resize(np.roll(s, rng.integers(len(s))), len(samples)) / s.std() for s in sources
            )
        return samples + noise * samples.std() / noise.std() * 10 ** (-SNR_DB / 20)

    print_rates(
        f"Prompts that pass at {SNR_DB} dB.",
        (
            (f"{corpus}, {kind}", [(add_noise(samples, kind), words) for samples, words in strings])
            for corpus, strings in load_strings().items()
            for kind in ("white", "babble")
        ),
    )


def measure_fillers():
    """A command word by a held-out `an4` speaker, before or after the digits."""
    entries = [entry for speaker in read_speakers("an4", slice(2, None, 8)) for entry in speaker]
    fillers = [read_samples(entry.clip) for entry in entries if entry.text in COMMAND_WORDS]
    rng, strings = np.random.default_rng(0), []
    for samples, words in load_strings()["audiomnist"]:
        filler = fillers[rng.integers(len(fillers))]
        parts = [filler * samples.std() / filler.std(), samples]
        strings.append((np.concatenate(parts[:: rng.choice([1, -1])]), words))
    print_rates("Prompts that pass with a filler.", [("audiomnist", strings)])


def measure_taught():
    """`grid`, on which the recognizer is not trained: session 1 teaches, and session 2 probes."""
    enrollment, probes = (
        [extract_audio(read_samples(entry.clip), tokenize_text(entry.text)) for entry in entries]
        for entries in split_by_session("grid")
    )
    vocabulary = prompt.fit_vocabulary(map(prompt.extract_teaching_features, enrollment))
    rng, passes = np.random.default_rng(0), defaultdict(list)
    for probe in probes:
        trials = [("Right, all sentences", probe.words)]
        if not prompt.find_untaught_words(probe.words, vocabulary):
            trials.append(("Right, every word taught", probe.words))
            trials += [("Another sentence", clip.words) for clip in enrollment]
            for index, word in enumerate(probe.words):
                other = rng.choice(sorted({clip.words[index] for clip in enrollment} - {word}))
                kind = "One digit wrong" if word in DIGITS else "One taught word wrong"
                trials.append((kind, (*probe.words[:index], other, *probe.words[index + 1 :])))
        for kind, words in trials:
            check = prompt.check_prompt(replace(probe, words=words), vocabulary, CONFIG)
            passes[kind].append(check.outcome == "pass")
    rows = [(kind, format_rate(values)) for kind, values in passes.items()]
    print_markdown("Prompts of taught words on grid.", ["Prompt", "Passes"], rows)


SECTIONS = {
    "digits": measure_digits,
    "noise": measure_noise,
    "fillers": measure_fillers,
    "taught": measure_taught,
}

if __name__ == "__main__":
    for name in select_sections(SECTIONS, __doc__):
        SECTIONS[name]()
