"""The jobs that workers run. They use the pipeline of `enroll`, `identify` and `verify`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkprint.core.results import DecisionCause
from talkprint.core.templates import EnrollmentFeatures
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.corpus import Entry
from talkprint.degradations import Condition
from talkprint.recognition import ProbeFeatures, RecognitionPipeline, ReferenceSet
from talkprint.recognition.pipeline import People
from talkprint.training.feature_cache import FeatureCache

FUSED = "fused"
FAILED = "failed"

type ExtractionJob = tuple[RecognitionPipeline, FeatureCache, Entry, Condition]


@dataclass(frozen=True)
class GalleryScores:
    """One gallery's scores and decisions for N probes and its P models."""

    llr: Mapping[str, np.ndarray]
    """(N, P) for the fusion and for each expert. NaN is a failure to acquire or to enroll."""
    verified: np.ndarray
    """(N, P): the decisions of `verify`, or FAILED."""
    stopped: np.ndarray
    """(N, P) bool: where only presentation attack detection prevented an accept."""
    identified: np.ndarray
    """(N,): the decisions of `identify`, or FAILED."""
    matched: np.ndarray
    """(N,): the index of the model that `identify` named, or -1."""


def extract_enrollment(job: ExtractionJob) -> EnrollmentFeatures:
    pipeline, cache, entry, condition = job
    return pipeline.extract_enrollment(cache.get_features(entry.clip, condition), entry.text)


def extract_probe(job: ExtractionJob) -> ProbeFeatures:
    """Return the probe without its streams, so that a whole corpus fits in memory."""
    pipeline, cache, entry, condition = job
    features = cache.get_features(entry.clip, condition)
    # Taught words need a gallery's vocabulary, and this probe is shared by every gallery.
    is_prompt = set(tokenize_text(entry.text)) <= set(DIGITS)
    probe = pipeline.extract_probe(features, entry.text, is_prompt=is_prompt)
    return replace(probe, clip=replace(probe.clip, streams={}))


def enroll_people(
    job: tuple[RecognitionPipeline, People],
) -> tuple[RecognitionPipeline, ReferenceSet]:
    pipeline, people = job
    return pipeline.enroll_people(people)


def score_probes(
    job: tuple[RecognitionPipeline, ReferenceSet, Sequence[str], Sequence[ProbeFeatures | None]],
) -> GalleryScores:
    """The model names include those that failed to enroll. A probe is None if it is unusable."""
    pipeline, references, model_names, probes = job
    shape, columns = (len(probes), len(model_names)), [*map(model_names.index, references.names)]
    result = GalleryScores(
        llr={part: np.full(shape, np.nan) for part in (FUSED, *pipeline.experts)},
        verified=np.full(shape, FAILED, object),
        stopped=np.zeros(shape, bool),
        identified=np.full(len(probes), FAILED, object),
        matched=np.full(len(probes), -1),
    )
    for row, probe in enumerate(probes):
        if not (columns and probe and probe.experts):
            continue
        comparison = pipeline.compare_probe(probe, references)
        for name, scores in comparison.scores.experts.items():
            result.llr[name][row, columns] = scores.llr
        is_scored = np.isfinite([result.llr[n][row, columns] for n in pipeline.experts]).any(axis=0)
        result.llr[FUSED][row, columns] = np.where(is_scored, comparison.scores.llr, np.nan)
        for index, column in enumerate(columns):
            if comparison.is_rejected_by_score(index):  # saves the checks of most non-targets
                result.verified[row, column] = "reject"
                continue
            verification = comparison.verify_claim(model_names[column])
            result.verified[row, column] = verification.decision
            result.stopped[row, column] = verification.cause is DecisionCause.CHECK_OBJECTED
        identification = comparison.identify_speaker(top=1)
        result.identified[row] = identification.decision
        result.matched[row] = model_names.index(identification.name) if identification.name else -1
    return result
