"""Enrolls galleries and scores probes against them. Only enrollment clips are ever fitted on."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, product

from talkprint.core.background import BackgroundModel
from talkprint.core.templates import EnrollmentFeatures, ExpertFeatures
from talkprint.corpus import Entry
from talkprint.degradations import CLEAN, Condition
from talkprint.errors import ClipError
from talkprint.evaluation import jobs
from talkprint.evaluation.attacks import AttackOutcome, run_attacks
from talkprint.evaluation.jobs import ExtractionJob, GalleryScores
from talkprint.evaluation.protocols import Split
from talkprint.recognition import ProbeFeatures, RecognitionPipeline, SystemConfig
from talkprint.recognition.pipeline import People
from talkprint.recognition.systems import select_background
from talkprint.training.background import train_background
from talkprint.training.feature_cache import FeatureCache
from talkprint.training.utterances import prepare_corpus
from talkprint.workers import Workers

GALLERY_BATCH_SIZE = 32  # each gallery holds its own copy of the background model


@dataclass
class EvaluationRun:
    """Accumulates the results of every call of `score_systems`."""

    entries: Sequence[Entry]
    conditions: Sequence[Condition]
    cache: FeatureCache
    workers: Workers
    includes_attacks: bool
    problems: dict[str, None] = field(default_factory=dict)
    """An ordered set of messages."""
    scores: dict[tuple[str, int], list[GalleryScores]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By system name and condition index, one for each split."""
    attack_outcomes: dict[str, list[AttackOutcome]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By system name."""

    def exclude_duplicates(self, split: Split, digests: Sequence[str | ClipError]) -> Split:
        """Remove from the enrollment every clip with the content of a probe, and report it."""
        probe_ids = {digests[index]: self.entries[index].id for index in split.probes}
        for index in split.enrollment_indices:
            if probe_id := probe_ids.get(digests[index]):
                cause = f"it is the same recording as the probe {probe_id}, so it was not enrolled"
                self.problems[f"{self.entries[index].id}: {cause}. List it once."] = None
        enrollment = {
            name: [index for index in indices if digests[index] not in probe_ids]
            for name, indices in split.enrollment.items()
        }
        return replace(split, enrollment=enrollment)

    def train_background(self, systems: Sequence[SystemConfig], split: Split) -> BackgroundModel:
        """Train on the split's enrollment clips. `score_systems` reports the unusable ones."""
        entries = [self.entries[index] for index in split.enrollment_indices]
        corpus, _ = prepare_corpus(entries, [], self.cache, self.workers)
        return train_background([corpus], systems, self.workers.local)

    def score_systems(
        self, systems: Sequence[SystemConfig], splits: Sequence[Split], background: BackgroundModel
    ) -> None:
        """Run systems that share their networks through every split and condition."""
        pipelines = [RecognitionPipeline(s, select_background(background, s)) for s in systems]
        # One pipeline with every system's experts, by model name, extracts each clip once for all.
        experts = {e.model_name: e for system in systems for e in system.experts.values()}
        extractor = RecognitionPipeline(replace(systems[0], experts=experts), background)
        indices = {index for split in splits for index in split.enrollment_indices}
        (enrollment,) = self._extract_clips(
            jobs.extract_enrollment, extractor, indices, [CLEAN], "Reading enrollment clips"
        )
        indices = {index for split in splits for index in split.probes}
        probes = self._extract_clips(
            jobs.extract_probe, extractor, indices, self.conditions, "Reading probes"
        )
        for galleries in batched(product(pipelines, splits), GALLERY_BATCH_SIZE, strict=False):
            self._score_galleries(galleries, enrollment, probes)

    def _score_galleries(
        self,
        galleries: Sequence[tuple[RecognitionPipeline, Split]],
        enrollment: Mapping[int, EnrollmentFeatures],
        probes: Sequence[Mapping[int, ProbeFeatures]],
    ) -> None:
        people = [(p, _select_people(split, enrollment, p.system)) for p, split in galleries]
        enrolled = list(self.workers.map(jobs.enroll_people, people, "Creating references"))
        keys, scoring_jobs = [], []
        for (pipeline, references), (_, split) in zip(enrolled, galleries, strict=True):
            system = pipeline.system
            if self.includes_attacks:
                self.attack_outcomes[system.name] += run_attacks(
                    pipeline, references, split, self.entries, self.cache, self.workers
                )
            for condition_index, features in enumerate(probes):
                selected = [
                    probe and _select_probe(probe, system)
                    for probe in map(features.get, split.probes)
                ]
                keys.append((system.name, condition_index))
                scoring_jobs.append((pipeline, references, list(split.enrollment), selected))
        results = self.workers.map(jobs.score_probes, scoring_jobs, "Scoring")
        for key, scores in zip(keys, results, strict=True):
            self.scores[key].append(scores)

    def _extract_clips[Features](
        self,
        extract: Callable[[ExtractionJob], Features],
        pipeline: RecognitionPipeline,
        indices: set[int],
        conditions: Sequence[Condition],
        label: str,
    ) -> list[dict[int, Features]]:
        """Return the features of the usable clips by entry index, for each condition."""
        # Conditions vary slowest, so that a clip's lips are cached before its second condition.
        plan = list(product(range(len(conditions)), sorted(indices)))
        extraction_jobs = [(pipeline, self.cache, self.entries[i], conditions[c]) for c, i in plan]
        features: list[dict[int, Features]] = [{} for _ in conditions]
        results = self.workers.map_with_errors(extract, extraction_jobs, label)
        for (condition_index, index), result in zip(plan, results, strict=True):
            if isinstance(result, ClipError):
                self.problems[str(result)] = None
            else:
                features[condition_index][index] = result
        return features


def _select_experts(
    by_model_name: Mapping[str, ExpertFeatures], system: SystemConfig
) -> dict[str, ExpertFeatures]:
    pairs = ((name, expert.model_name) for name, expert in system.experts.items())
    return {name: by_model_name[key] for name, key in pairs if key in by_model_name}


def _select_probe(probe: ProbeFeatures, system: SystemConfig) -> ProbeFeatures:
    on_camera = probe.on_camera_experts and _select_experts(probe.on_camera_experts, system)
    experts = _select_experts(probe.experts, system)
    return replace(probe, experts=experts, on_camera_experts=on_camera)


def _select_people(
    split: Split, enrollment: Mapping[int, EnrollmentFeatures], system: SystemConfig
) -> People:
    people: dict[str, list[EnrollmentFeatures]] = {}
    for name, indices in split.enrollment.items():
        for clip in filter(None, map(enrollment.get, indices)):
            if experts := _select_experts(clip.experts, system):
                versions = {snr: _select_experts(e, system) for snr, e in clip.augmented.items()}
                augmented = {snr_db: version for snr_db, version in versions.items() if version}
                people.setdefault(name, []).append(
                    replace(clip, experts=experts, augmented=augmented)
                )
    return people
