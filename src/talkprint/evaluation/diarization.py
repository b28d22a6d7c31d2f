"""Evaluates diarization on recordings with RTTM references."""

import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from talkprint.core.types import Segment
from talkprint.corpus.rttm import read_rttm
from talkprint.degradations import CLEAN, Condition
from talkprint.diarization import (
    MAX_RECORDING_DURATION,
    Diarization,
    DiarizationPipeline,
    RecordingAnalysis,
    find_recordings,
)
from talkprint.diarization.analysis import analyze_events
from talkprint.diarization.outputs.labels import (
    assign_labels,
    create_recording_ids,
    replace_whitespace,
)
from talkprint.errors import ClipError, CorpusError
from talkprint.media import read
from talkprint.metrics.diarization import (
    DEFAULT_COLLAR_SECONDS,
    DiarizationSummary,
    Turns,
    score_diarization,
    validate_scoring_options,
)
from talkprint.recognition import ReferenceSet
from talkprint.workers import Workers

NOT_ENROLLED = ""  # the identity of every speaker without a name, which no RTTM label can equal


@dataclass(frozen=True)
class DiarizationResult:
    condition: Condition
    summary: DiarizationSummary
    hypotheses: Mapping[str, Diarization]
    """By recording ID, without the recordings that could not be used."""


@dataclass(frozen=True)
class DiarizationEvaluation:
    settings: dict[str, Any]
    results: list[DiarizationResult]
    problems: list[str]

    def as_dict(self) -> dict[str, Any]:
        results = [{"condition": r.condition.label} | r.summary.as_dict() for r in self.results]
        return {"settings": self.settings, "results": results, "problems": self.problems}


def evaluate_diarization(
    pipeline: DiarizationPipeline,
    enrolled: ReferenceSet,
    corpus: str | os.PathLike[str],
    *,
    rttm: str | os.PathLike[str] | None = None,
    uem: Mapping[str, Sequence[Segment]] | None = None,
    collar: float = DEFAULT_COLLAR_SECONDS,
    conditions: Sequence[Condition] = (),
    seed: int = 0,
    workers: Workers | None = None,
) -> DiarizationEvaluation:
    """Diarize each recording in each condition, without its number of speakers, and score it.

    Args:
        pipeline, enrolled: From `Gallery.load_diarization_pipeline`. The identification error
            rate treats everyone who is not enrolled as one identity, and is None if nobody is.
        corpus: A recording, or a directory of them. An unusable one counts as all missed.
        rttm: The references, a file or a directory. By default `corpus`, or the file beside it.
        uem, collar: As for `score_diarization`.

    Raises:
        CorpusError: The references are invalid, or none belongs to a recording.
    """
    corpus, files = Path(corpus), find_recordings([corpus])
    annotated = read_rttm(rttm or (corpus if corpus.is_dir() else corpus.with_suffix(".rttm")))
    files_by_id = dict(zip(create_recording_ids(files), files, strict=True))
    references = {key: turns for key, turns in annotated.items() if key in files_by_id}
    if not references:
        raise CorpusError(
            f"{corpus}: no recording has the RTTM's ID {next(iter(annotated))!r} as its stem. "
            "Name each recording after its ID."
        )
    validate_scoring_options(references, uem, collar)
    problems = [
        f"{path}: the RTTM has no recording ID {key!r}, so it is not scored."
        for key, path in files_by_id.items()
        if key not in references
    ]
    if corpus.is_dir():
        unmatched = (key for key in annotated if key not in references)
        problems += [
            f"{corpus} has no recording {key!r}, so it is not scored." for key in unmatched
        ]
    clips, results = [files_by_id[key] for key in references], []
    workers = (workers or Workers()).configure_for_clips(clips)
    for condition in conditions or [CLEAN]:
        function = partial(_analyze_recording, pipeline, condition, seed)
        analyses, hypotheses = workers.map_with_errors(function, clips, condition.label), {}
        for key, analysis in zip(references, analyses, strict=True):
            if isinstance(analysis, ClipError):
                problems.append(str(analysis))
            else:
                hypotheses[key] = pipeline.name_speakers(analysis, enrolled)
        summary = _score_hypotheses(references, hypotheses, enrolled.names, uem, collar)
        results.append(DiarizationResult(condition, summary, hypotheses))
    settings = {
        "protocol": "diarization",
        "system": pipeline.recognition.system.name,
        "enrolled": len(enrolled.names),
        "seed": seed,
    }
    return DiarizationEvaluation(settings, results, list(dict.fromkeys(problems)))


def _analyze_recording(
    pipeline: DiarizationPipeline, condition: Condition, seed: int, path: Path
) -> RecordingAnalysis:
    if condition == CLEAN:
        return pipeline.analyze_recording(path)
    rng = np.random.default_rng([seed, zlib.crc32(os.fsencode(path.name))])
    events = condition(read(path, max_duration=MAX_RECORDING_DURATION), rng)
    return analyze_events(events, str(path), pipeline.recognition.system.networks, pipeline.config)


def _score_hypotheses(
    references: Mapping[str, Turns],
    hypotheses: Mapping[str, Diarization],
    enrolled_names: Sequence[str],
    uem: Mapping[str, Sequence[Segment]] | None,
    collar: float,
) -> DiarizationSummary:
    names = {replace_whitespace(name): name for name in enrolled_names}
    labeled, named = {}, {}
    for key, result in hypotheses.items():
        labels = assign_labels(result)
        labeled[key] = [(t.start, t.end, labels[t.speaker]) for t in result.turns]
        named[key] = [(t.start, t.end, t.name or NOT_ENROLLED) for t in result.turns]
    named_references = {
        key: [(start, end, names.get(label, NOT_ENROLLED)) for start, end, label in turns]
        for key, turns in references.items()
    }
    summary = score_diarization(
        references, labeled, uem=uem, collar=collar, identities=(named_references, named)
    )
    return summary if names else summary.drop_identification()
