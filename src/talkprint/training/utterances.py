"""Turns a corpus into training utterances, each with degraded versions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkprint.core.text import tokenize_text
from talkprint.core.types import Modality
from talkprint.corpus import Entry
from talkprint.degradations import (
    CLEAN,
    Babble,
    Blur,
    ColorCast,
    Condition,
    Degradation,
    DimLight,
    LowResolution,
    MouthCrop,
    Narrowband,
    Noise,
    NoiseFiles,
    Reverberation,
    WhiteNoise,
)
from talkprint.errors import ClipError
from talkprint.features import ClipFeatures
from talkprint.media import ClipLike, FeatureArrays
from talkprint.training.feature_cache import FeatureCache, get_cached_features
from talkprint.workers import Workers

SNR_DISTRIBUTION_DB = -12, 12, 30  # triangular: minimum, mode, maximum
MAX_VIDEO_AUGMENTATIONS = 5  # of a clip; audio gets one, or two if a speaker has few clips
VIDEO_AUGMENTATIONS_PER_SPEAKER, MOUTH_CROPS_PER_SPEAKER = 24, 5  # approximate
MONOCHROME_PROBABILITY = 0.15
MAX_BABBLE_CLIPS = 60


@dataclass(frozen=True)
class TrainingUtterance:
    clean: ClipFeatures
    degraded: Sequence[ClipFeatures] = ()
    session: str | None = None


type TrainingCorpus = Mapping[str, Sequence[TrainingUtterance]]
"""Each speaker's utterances. The speakers of one corpus are each other's impostors."""


def prepare_corpus(
    entries: Sequence[Entry], noises: Sequence[ClipLike], cache: FeatureCache, workers: Workers
) -> tuple[TrainingCorpus, list[ClipError]]:
    """Return the utterances by speaker, and the errors of the clips that were omitted."""
    jobs = [(cache, entry.clip, CLEAN) for entry in entries]
    results = list(workers.map_with_errors(get_cached_features, jobs, "Reading clips"))
    usable = [(e, f) for e, f in zip(entries, results, strict=True) if not isinstance(f, ClipError)]
    recordings = [(e, f) for e, f in usable if not isinstance(e.clip, FeatureArrays)]
    plan = _plan_augmentations(recordings, noises, rng := np.random.default_rng(cache.seed))
    jobs = [(cache, entry.clip, condition) for entry, condition in plan]
    degraded: dict[int, list[ClipFeatures]] = {id(entry): [] for entry, _ in usable}
    augmented = workers.map(get_cached_features, jobs, "Augmenting")
    for (entry, _), features in zip(plan, augmented, strict=True):
        if "mouth" in features.streams and rng.random() < MONOCHROME_PROBABILITY:
            features = _remove_color(features)
        degraded[id(entry)].append(replace(features, words=tokenize_text(entry.text)))
    corpus: dict[str, list[TrainingUtterance]] = {}
    for entry, features in usable:
        clean = replace(features, words=tokenize_text(entry.text))
        utterance = TrainingUtterance(clean, degraded[id(entry)], entry.session)
        corpus.setdefault(str(entry.speaker), []).append(utterance)
    return corpus, [result for result in results if isinstance(result, ClipError)]


def _remove_color(features: ClipFeatures) -> ClipFeatures:
    mouth = features.streams["mouth"]
    gray = (mouth.values @ [0.3, 0.59, 0.11]).astype(np.uint8)[..., None].repeat(3, axis=-1)
    return replace(features, streams={**features.streams, "mouth": replace(mouth, values=gray)})


def _plan_augmentations(
    recordings: Sequence[tuple[Entry, ClipFeatures]],
    noises: Sequence[ClipLike],
    rng: np.random.Generator,
) -> list[tuple[Entry, Condition]]:
    sources: list[WhiteNoise | NoiseFiles] = [WhiteNoise()]
    if noises:
        sources.append(NoiseFiles(tuple(noises)))
    if speech := tuple(e.clip for e, f in recordings if Modality.AUDIO not in f.failures):
        sources.append(Babble(speech[:: len(speech) // MAX_BABBLE_CLIPS + 1]))
    clip_counts, plan = Counter(entry.speaker for entry, _ in recordings), []
    for entry, features in recordings:
        count = round(VIDEO_AUGMENTATIONS_PER_SPEAKER / clip_counts[entry.speaker])
        count = min(max(count, 1), MAX_VIDEO_AUGMENTATIONS)
        if Modality.VIDEO in features.failures:
            count = 1 + (clip_counts[entry.speaker] < 3)
        has_face = bool(features.quality.eye_distance_pixels)
        plan += [(entry, _draw_condition(sources, has_face, rng)) for _ in range(count)]
    for entry, features in recordings:
        is_drawn = rng.random() < MOUTH_CROPS_PER_SPEAKER / clip_counts[entry.speaker]
        if is_drawn and features.quality.is_mouth_crop is False:
            steps = MouthCrop(round(rng.uniform(0.8, 1.4), 1)), Blur(rng.integers(3, 12) / 10)
            plan.append((entry, Condition(steps)))
    return plan


def _draw_condition(
    sources: Sequence[WhiteNoise | NoiseFiles], has_face: bool, rng: np.random.Generator
) -> Condition:
    steps: list[Degradation] = []
    if rng.random() < 0.7:
        steps.append(Reverberation(round(rng.uniform(0, 12))))
    source = sources[int(rng.integers(len(sources)))]
    steps.append(Noise(source, round(rng.triangular(*SNR_DISTRIBUTION_DB)), rng.random() < 0.25))
    if rng.random() < 0.2:  # or a shared narrow band would raise impostors' scores
        steps.append(Narrowband(int(rng.choice([3400, 3800, 3800, 5000]))))
    if has_face:
        height = round(np.exp(rng.uniform(np.log(40), np.log(200))))
        candidates: list[Degradation] = [
            ColorCast(round(rng.uniform(-0.3, 0.3), 2)),
            Blur(round(rng.uniform(0.3, 1.5), 2)),
            LowResolution(height * 4 // 3, height),
            DimLight(round(rng.uniform(0.1, 0.5), 2)),
        ]
        steps += [step for step in candidates if rng.random() < 0.5]
    return Condition(tuple(steps))
