"""Trains a background model: the experts, then each fusion on cross-validated trials."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from talkprint.core.background import BackgroundModel
from talkprint.core.templates import EnrollmentFeatures
from talkprint.core.tensors import Tensors
from talkprint.core.types import Modality
from talkprint.errors import ClipError, ModelError
from talkprint.experts.base import BackgroundSpeaker, Expert
from talkprint.experts.embedding import EmbeddingExpert
from talkprint.features import ClipFeatures
from talkprint.recognition import RecognitionPipeline, ReferenceSet, SystemConfig
from talkprint.scoring.fusion import Trial, list_expert_names
from talkprint.training.utterances import TrainingCorpus, TrainingUtterance
from talkprint.workers import Workers

FOLD_COUNT = 2
MAX_GALLERY_SIZE = 24
MAX_ENROLLMENT_CLIPS, MAX_PROBES = 6, 3  # of each speaker
SEGMENT_SECONDS = 4  # a long recording is split into clips of about the length that users give


def train_background(
    corpora: Sequence[TrainingCorpus],
    systems: Sequence[SystemConfig],
    workers: Workers,
    base: BackgroundModel | None = None,
) -> BackgroundModel:
    """Return one background model for all `systems`. The same input gives the same result.

    With a `base`, adapt it to the corpora's site: its experts are kept, embedding experts gain a
    projection, and every expert that the corpora exercise is calibrated again.

    Raises ModelError if the corpora are too small.
    """
    base = base or BackgroundModel({})
    experts = {
        expert.model_name: expert
        for system in systems
        for expert in system.experts.values()
        if not base.experts or isinstance(expert, EmbeddingExpert)
    }
    folds = [[dict([*c.items()][i::FOLD_COUNT]) for c in corpora] for i in range(FOLD_COUNT)]
    complements = [[c for other in folds if other is not fold for c in other] for fold in folds]
    jobs = [(expert, data) for data in (corpora, *complements) for expert in experts.values()]
    states = iter(workers.map(_train_expert, jobs, "Training experts"))
    trained, *trained_by_fold = (
        dict(base.experts)
        | {name: base.experts.get(name, {}) | state for name in experts if (state := next(states))}
        for _ in range(FOLD_COUNT + 1)
    )
    if not trained:
        raise ModelError("No expert can use these clips. Give at least four people who speak.")
    has_audiovisual_corpus, fusions = any(map(_is_audiovisual, corpora)), {}
    for system in systems:
        galleries = [
            (RecognitionPipeline(system, BackgroundModel(fold_experts)), gallery, corpus_index)
            for fold_experts, fold in zip(trained_by_fold, folds, strict=True)
            for corpus_index, corpus in enumerate(fold)
            if system.calibrates_on_degraded
            or not has_audiovisual_corpus
            or _is_audiovisual(corpus)
            for gallery in _split_into_galleries(corpus)
        ]
        results = workers.map(_run_trials, galleries, f"Calibrating {system.name}")
        trials = [trial for result in results for trial in result]
        if not (calibrated := list_expert_names(trials)):
            raise ModelError(
                f"There are too few usable clips to train {system.name!r}. "
                "Give at least four people, with two or more clips each."
            )
        fusion = base.fusions.get(system.name, {})
        for name in system.experts.keys() - calibrated:  # its new scores would have no calibration
            trained.pop(model_name := system.experts[name].model_name, None)
            trained |= {n: state for n, state in base.experts.items() if n == model_name}
        kept = {key: value for key, value in fusion.items() if key.split(".")[0] not in calibrated}
        fusions[system.name] = kept | system.fusion.train_background(trials)
    return replace(base, experts=trained, fusions=fusions)


def _train_expert(job: tuple[Expert, Sequence[TrainingCorpus]]) -> Tensors:
    expert, corpora = job

    def select_usable(clips: Iterable[ClipFeatures]) -> list[ClipFeatures]:
        segments = (segment for clip in clips for segment in _split_clip(clip))
        return [segment for segment in segments if expert.accepts_features(segment)]

    speakers = [
        BackgroundSpeaker(clips, select_usable(c for u in utterances for c in u.degraded))
        for corpus in corpora
        for utterances in corpus.values()
        if (clips := select_usable(utterance.clean for utterance in utterances))
    ]
    return expert.train_background(speakers) if len(speakers) > 1 else {}


def _split_clip(features: ClipFeatures) -> list[ClipFeatures]:
    count = round(features.duration / SEGMENT_SECONDS)
    if count < 2 or features.words:
        return [features]
    return [features.crop(*span) for span in pairwise(np.linspace(0, features.duration, count + 1))]


def _is_audiovisual(corpus: TrainingCorpus) -> bool:
    return any(not u.clean.failures for utterances in corpus.values() for u in utterances)


def _split_into_galleries(corpus: TrainingCorpus) -> Iterator[TrainingCorpus]:
    """Group adjacent speakers, who most likely share a room. Audio-only ones need two clips."""
    names = [
        name
        for name, utterances in corpus.items()
        if len(utterances) > 1 or Modality.VIDEO not in utterances[0].clean.failures
    ]
    if len(names) > 1:
        for indices in np.array_split(np.arange(len(names)), -(-len(names) // MAX_GALLERY_SIZE)):
            yield {names[index]: corpus[names[index]] for index in indices}


def _run_trials(job: tuple[RecognitionPipeline, TrainingCorpus, int]) -> list[Trial]:
    """Enroll each speaker on some utterances, and probe with others."""
    pipeline, gallery, corpus_index = job
    pipeline, rng = pipeline.fit_adaptation({}, adapt_fusion=False), np.random.default_rng(0)
    uses_degraded, trials = pipeline.system.calibrates_on_degraded, list[Trial]()
    for enrolls_degraded in (False, True) if uses_degraded else (False,):
        people, probes = {}, []
        for name, utterances in gallery.items():
            enrolled, held_out = _split_utterances(utterances, rng)
            clips = [
                u.degraded[0] if enrolls_degraded and u.degraded else u.clean for u in enrolled
            ]
            if features := list(_extract_features(pipeline, clips, enrolling=True)):
                people[name] = features
            probes += [(name, u, bool(held_out)) for u in held_out[:MAX_PROBES] or enrolled]
        references = pipeline.create_references(people, omit_outliers=False)
        reference_set = ReferenceSet.from_references(references)
        for name, utterance, is_held_out in probes:
            clips = [utterance.clean, *(utterance.degraded if uses_degraded else ())]
            for probe in _extract_features(pipeline, clips, enrolling=False):
                probe_trials = pipeline.create_trials(probe, reference_set, name)
                trials += probe_trials if is_held_out else map(_mask_target, probe_trials)
    return [replace(trial, corpus_index=corpus_index) for trial in trials]


def _split_utterances(
    utterances: Sequence[TrainingUtterance], rng: np.random.Generator
) -> tuple[list[TrainingUtterance], list[TrainingUtterance]]:
    """Return some of one session's utterances, and the rest with other sessions first."""
    shuffled = [utterances[index] for index in rng.permutation(len(utterances))]
    count = min(int(rng.integers(MAX_ENROLLMENT_CLIPS)) + 1, max(1, len(utterances) - 1))
    session = shuffled[0].session
    enrolled = [utterance for utterance in shuffled if utterance.session == session][:count]
    held_out = [u for u in shuffled if not any(u is other for other in enrolled)]
    return enrolled, sorted(held_out, key=lambda utterance: utterance.session == session)


def _extract_features(
    pipeline: RecognitionPipeline, clips: Sequence[ClipFeatures], *, enrolling: bool
) -> Iterator[EnrollmentFeatures]:
    for clip in clips:
        segment = _split_clip(clip)[0]
        try:
            experts = pipeline.extract_expert_features(segment, enrolling=enrolling)
        except ClipError:
            continue
        augmented = {} if enrolling else pipeline.extract_augmented_features(segment)
        yield EnrollmentFeatures(experts, augmented)


def _mask_target(trial: Trial) -> Trial:
    """A speaker's only utterance enrolled them, but is still a valid impostor for the others."""
    comparisons = {
        name: replace(scores, window_scores=np.where(trial.targets, np.nan, scores.window_scores))
        for name, scores in trial.comparisons.items()
    }
    return replace(trial, comparisons=comparisons)
