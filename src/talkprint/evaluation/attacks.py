"""Presentation attacks made from a corpus's probes, each against the person whom it shows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from talkprint.core.results import DecisionCause
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.corpus import Entry
from talkprint.degradations import CLEAN, Condition, NoAudio, Noise, NoVideo, StillImage, WhiteNoise
from talkprint.errors import ClipError
from talkprint.evaluation.measures import Proportion, compute_proportion
from talkprint.evaluation.protocols import Split
from talkprint.features import ClipFeatures, combine_modalities, extract_features
from talkprint.features.streams import concatenate_streams
from talkprint.media import SAMPLE_RATE, Clip, ClipLike, Sound, get_clip_name, read
from talkprint.recognition import DEFAULT_DIGIT_COUNT, RecognitionPipeline, ReferenceSet
from talkprint.synthetic import SyntheticSpeaker
from talkprint.training.feature_cache import FeatureCache
from talkprint.workers import Workers

GENUINE, WRONG_PROMPT = "genuine", "wrong-prompt"
NEAR_MISSES = "wrong-digit", "missing-digit", "extra-digit", "swapped-digits"
"""Named for what the speaker does, relative to the prompt."""
SPLICED_REPLAY, LOOPED_REPLAY = "spliced-replay", "looped-replay"
"""The probe, then the prompt in another voice. The video ends with the probe, or repeats."""
ATTACKER_SEED = 1000  # the synthetic voice that reads a prompt, if the corpus has no digits
MASKING_NOISE = Noise(WhiteNoise(), -10)
DUBS_PER_PROBE = 3  # of each kind
MAX_JOB_COUNT = 16  # each job carries the gallery


@dataclass(frozen=True)
class Attack:
    kind: str
    claim: str
    entry: Entry
    words: tuple[str, ...]
    """The prompt. The attack's audio says it, except in WRONG_PROMPT and NEAR_MISSES."""
    condition: Condition = CLEAN
    dubbed_with: Entry | None = None

    def get_features(self, cache: FeatureCache) -> ClipFeatures:
        if self.kind in (SPLICED_REPLAY, LOOPED_REPLAY):
            return replace(self._splice_prompt(cache), words=self.words)
        if not self.dubbed_with:
            return replace(cache.get_features(self.entry.clip, self.condition), words=self.words)
        video = cache.get_features(self.entry.clip, Condition((NoAudio(),)))
        audio = cache.get_features(self.dubbed_with.clip, Condition((NoVideo(),)))
        return replace(combine_modalities(audio, video), words=self.words)

    def _splice_prompt(self, cache: FeatureCache) -> ClipFeatures:
        if self.dubbed_with:
            spoken = _read_samples(self.dubbed_with.clip)
        else:
            spoken = SyntheticSpeaker(ATTACKER_SEED).synthesize_audio(" ".join(self.words), 0)
        replayed = _read_samples(self.entry.clip)
        samples = np.concatenate([replayed, spoken * replayed.std() / (spoken.std() + 1e-9)])
        audio = extract_features(Clip(audio=samples, sample_rate=SAMPLE_RATE), config=cache.config)
        video = cache.get_features(self.entry.clip, Condition((NoAudio(),)))
        if self.kind == LOOPED_REPLAY:
            delays = np.arange(0, audio.duration, video.duration + 0.04)
            copies = (
                {name: replace(s, times=s.times + delay) for name, s in video.streams.items()}
                for delay in delays
            )
            video = replace(video, streams=concatenate_streams(copies))
        return combine_modalities(audio, video)


@dataclass(frozen=True)
class AttackOutcome:
    kind: str
    speaker: str
    is_recognized: bool = False
    is_accepted: bool = False
    objections: tuple[str, ...] = ()
    passes_checks: bool = False
    """Whether PAD classified it as bona fide. "unsure" and a refused clip count as attacks."""


@dataclass(frozen=True)
class AttackResult:
    system: str
    attack: str
    accepted: Proportion
    """The IAPMR, or for "genuine" the true accept rate."""
    unchecked: Proportion
    """What would be accepted without presentation attack detection."""
    misclassified: Proportion
    """By PAD, whatever the scores (ISO/IEC 30107-3): the APCER, or for "genuine" the BPCER."""
    stopped_by: dict[str, int]
    """How often each check objected to a clip that the scores alone would accept."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "attack": self.attack,
            "accepted": self.accepted.as_dict(),
            "unchecked": self.unchecked.as_dict(),
            "apcer": None if self.attack == GENUINE else self.misclassified.as_dict(),
            "bpcer": self.misclassified.as_dict() if self.attack == GENUINE else None,
            "stopped_by": self.stopped_by,
        }


def run_attacks(
    pipeline: RecognitionPipeline,
    references: ReferenceSet,
    split: Split,
    entries: Sequence[Entry],
    cache: FeatureCache,
    workers: Workers,
) -> list[AttackOutcome]:
    """Verify every attack. Those that need a modality which a probe lacks are omitted."""
    attacks = list(
        plan_attacks(split, entries, references.names, np.random.default_rng(cache.seed))
    )
    batches = batched(attacks, -(-len(attacks) // MAX_JOB_COUNT) or 1, strict=False)
    jobs = [(pipeline, references, cache, batch) for batch in batches]
    return [outcome for batch in workers.map(_run_batch, jobs, "Attacking") for outcome in batch]


def plan_attacks(
    split: Split, entries: Sequence[Entry], enrolled: Sequence[str], rng: np.random.Generator
) -> Iterator[Attack]:
    claims = {entries[split.enrollment[name][0]].speaker: name for name in enrolled}
    probes = [entries[index] for index in split.probes]
    all_entries = [*probes, *(entries[index] for index in split.enrollment_indices)]
    texts = sorted({tokenize_text(entry.text) for entry in all_entries} - {()})
    digit_entries = [entry for entry in all_entries if _is_digit_string(tokenize_text(entry.text))]
    for entry in probes:
        if entry.speaker not in claims:
            continue
        claim, words = claims[entry.speaker], tokenize_text(entry.text)
        yield Attack(GENUINE, claim, entry, words)
        yield Attack("still", claim, entry, words, Condition((StillImage(),)))
        yield Attack("still-in-noise", claim, entry, (), Condition((StillImage(), MASKING_NOISE)))
        yield Attack("no-picture", claim, entry, words, Condition((NoVideo(),)))
        same_speaker = [e for e in probes if e.speaker == entry.speaker and e is not entry]
        dubs = {
            "own-voice-dub": [
                e for e in same_speaker if not words or tokenize_text(e.text) != words
            ],
            "other-voice-dub": [e for e in all_entries if e.speaker != entry.speaker],
        }
        for kind, sources in dubs.items():
            for source in (sources[i] for i in rng.permutation(len(sources))[:DUBS_PER_PROBE]):
                yield Attack(kind, claim, entry, tokenize_text(source.text), dubbed_with=source)
        if wrong_words := _draw_wrong_prompt(words, texts, rng):
            yield Attack(WRONG_PROMPT, claim, entry, wrong_words)
        for kind, prompt in draw_near_misses(words, rng).items():
            yield Attack(kind, claim, entry, prompt)
        readers = [other for other in digit_entries if other.speaker != entry.speaker]
        reader = readers[rng.integers(len(readers))] if readers else None
        digits = tuple(rng.choice(DIGITS, DEFAULT_DIGIT_COUNT).tolist())
        prompt = tokenize_text(reader.text) if reader else digits
        if prompt != words:
            for kind in SPLICED_REPLAY, LOOPED_REPLAY:
                yield Attack(kind, claim, entry, prompt, dubbed_with=reader)


def draw_near_misses(
    words: tuple[str, ...], rng: np.random.Generator
) -> dict[str, tuple[str, ...]]:
    """Return a prompt for each of NEAR_MISSES that applies to the spoken `words`, if digits."""
    if not _is_digit_string(words):
        return {}
    index, gap = int(rng.integers(len(words))), int(rng.integers(len(words) + 1))
    other_digit = str(rng.choice([digit for digit in DIGITS if digit != words[index]]))
    swapped = list(words)
    if unequal := [i for i in range(len(words) - 1) if words[i] != words[i + 1]]:
        first = rng.choice(unequal)
        swapped[first : first + 2] = words[first + 1], words[first]
    prompts = (
        (*words[:index], other_digit, *words[index + 1 :]),
        (*words[:gap], str(rng.choice(DIGITS)), *words[gap:]),
        (*words[:index], *words[index + 1 :]),
        tuple(swapped),
    )
    pairs = zip(NEAR_MISSES, prompts, strict=True)
    return {kind: prompt for kind, prompt in pairs if prompt and prompt != words}


def summarize_attacks(
    system: str, outcomes: Sequence[AttackOutcome], seed: int
) -> Iterator[AttackResult]:
    for kind in dict.fromkeys(outcome.kind for outcome in outcomes):
        group = [outcome for outcome in outcomes if outcome.kind == kind]
        speakers = np.array([outcome.speaker for outcome in group], object)
        is_misclassified = np.array([o.passes_checks != (kind == GENUINE) for o in group])
        yield AttackResult(
            system,
            kind,
            compute_proportion(np.array([o.is_accepted for o in group]), speakers, seed),
            compute_proportion(np.array([o.is_recognized for o in group]), speakers, seed),
            compute_proportion(is_misclassified, speakers, seed),
            dict(Counter(name for o in group if o.is_recognized for name in o.objections)),
        )


def _run_batch(
    job: tuple[RecognitionPipeline, ReferenceSet, FeatureCache, Sequence[Attack]],
) -> list[AttackOutcome]:
    pipeline, references, cache, attacks = job
    outcomes = []
    for attack in attacks:
        try:
            if _is_possible(attack, cache):
                features = attack.get_features(cache)
                outcomes.append(_verify_attack(pipeline, references, attack, features))
        except ClipError:  # the evaluation's problems name the clip
            continue
    return outcomes


def _is_possible(attack: Attack, cache: FeatureCache) -> bool:
    if attack.kind in (GENUINE, WRONG_PROMPT, *NEAR_MISSES):
        return True
    return {"lip_opening", "mel"} <= cache.get_features(attack.entry.clip, CLEAN).streams.keys()


def _verify_attack(
    pipeline: RecognitionPipeline, references: ReferenceSet, attack: Attack, features: ClipFeatures
) -> AttackOutcome:
    speaker = str(attack.entry.speaker)
    try:
        result = pipeline.verify_probe(pipeline.extract_probe(features), references, attack.claim)
    except ClipError:  # `verify` refuses it too
        return AttackOutcome(attack.kind, speaker)
    is_recognized = result.cause in (DecisionCause.RECOGNIZED, DecisionCause.CHECK_OBJECTED)
    objections = tuple(name for name, check in result.checks.items() if check.has_objection)
    return AttackOutcome(
        attack.kind, speaker, is_recognized, result.accepted, objections, not objections
    )


def _is_digit_string(words: Sequence[str]) -> bool:
    return bool(words) and set(words) <= set(DIGITS)


def _read_samples(clip: ClipLike) -> np.ndarray:
    """Return the audio (samples,). Raises ClipError if the clip has none."""
    if not (
        blocks := [event.samples for event in read(clip, video=False) if isinstance(event, Sound)]
    ):
        raise ClipError(f"{get_clip_name(clip)}: it has no audio to splice.")
    return np.concatenate(blocks)


def _draw_wrong_prompt(
    words: tuple[str, ...], texts: Sequence[tuple[str, ...]], rng: np.random.Generator
) -> tuple[str, ...]:
    """Return as many other digits, or else another of the corpus's transcripts."""
    if _is_digit_string(words):
        while (drawn := tuple(rng.choice(DIGITS, len(words)).tolist())) == words:
            pass
        return drawn
    others = [text for text in texts if words and text != words]
    return others[rng.integers(len(others))] if others else ()
