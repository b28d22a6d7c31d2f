"""The diarization modes of the `metrics` and `evaluate` commands."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from talkprint.cli.destinations import write_output
from talkprint.cli.output import print_error, print_json, print_table, sanitize_text
from talkprint.corpus.rttm import read_rttm, read_uem
from talkprint.errors import CorpusError, TalkprintError
from talkprint.metrics.diarization import (
    DEFAULT_COLLAR_SECONDS,
    DiarizationErrors,
    DiarizationSummary,
    score_diarization,
)

if TYPE_CHECKING:
    from talkprint import Gallery
    from talkprint.degradations import Condition
    from talkprint.workers import Workers

RATE_HEADERS = {
    "der": "DER",
    "missed": "Missed",
    "false_alarm": "False alarm",
    "confusion": "Confusion",
    "jer": "JER",
    "ier": "IER",
}


def print_rttm_metrics(
    hypothesis_path: Path,
    reference_path: Path,
    uem_path: Path | None,
    collar: float | None,
    as_json: bool,
) -> int:
    """Print the error rates, and return the exit status: 1 if a recording ID is unmatched."""
    references, hypotheses = read_rttm(reference_path), read_rttm(hypothesis_path)
    if any(hypotheses.values()) and references.keys().isdisjoint(hypotheses):
        raise CorpusError(
            f"{hypothesis_path} has the recording ID {next(iter(hypotheses))!r}, but "
            f"{reference_path} has {next(iter(references))!r}. Field 2 must be equal in both."
        )
    summary = score_diarization(
        references,
        hypotheses,
        uem=read_uem(uem_path) if uem_path else None,
        collar=DEFAULT_COLLAR_SECONDS if collar is None else collar,
    )
    if as_json:
        print_json(summary.as_dict())
    else:
        print_summary(summary)
    problems = [
        f"{key} has no turns in {hypothesis_path}, so all its speech counts as missed."
        for key, turns in references.items()
        if turns and key not in hypotheses
    ] + [
        f"{key} is not in {reference_path}, so it is not scored."
        for key, turns in hypotheses.items()
        if turns and key not in references
    ]
    for problem in problems:
        print_error(problem)
    return 1 if problems else 0


def print_summary(summary: DiarizationSummary) -> None:
    rows = [*summary.recordings.items(), ("Total", summary.total)]
    headers = ["Recording", "Speech", *RATE_HEADERS.values()]
    print_table(headers, [(name, *_format_errors(errors)) for name, errors in rows])
    print(f"\nOverlap is scored, with a collar of {summary.collar / 2:g} s on each side.")


def _format_errors(errors: DiarizationErrors) -> list[str]:
    rates = [errors.as_dict()[key] for key in RATE_HEADERS]
    return [f"{errors.speech_seconds:.1f} s", *("n/a" if r is None else f"{r:.2%}" for r in rates)]


def open_evaluated_gallery(
    path: Path | None,
    systems: list[str] | None,
    background: Path | None,
    models: Path | None,
    workers: Workers,
) -> Gallery:
    """Return the gallery at `path`, or an empty one: built-in, unless models are requested."""
    from talkprint import Gallery

    if systems and len(systems) > 1:
        raise TalkprintError(f"Diarization takes one --system, got {len(systems)}.")
    system = systems[0] if systems else None if path or models else "default"
    with tempfile.TemporaryDirectory() as directory:  # only an enrollment would create the file
        path = path or Path(directory, "empty.db")
    return Gallery(path, system=system, background=background, models=models, workers=workers)


def run_diarization_evaluation(
    corpus: Path,
    gallery: Gallery,
    *,
    reference_path: Path | None,
    uem_path: Path | None,
    collar: float | None,
    conditions: Sequence[Condition],
    seed: int,
    cache: Path | bool,
    workers: Workers,
    metadata: dict[str, Any],
    output_directory: Path | None,
    as_json: bool,
) -> int:
    """Print and write the results, and return the exit status: 1 if there is a problem."""
    from talkprint.diarization.outputs import format_diarization
    from talkprint.evaluation.diarization import evaluate_diarization

    if output_directory:
        source = (reference_path or corpus).resolve()
        hypothesis_directory = output_directory / "rttm"
        resolved = hypothesis_directory.resolve()
        if resolved.is_relative_to(source) or source.is_relative_to(resolved):
            raise TalkprintError(
                f"--output {output_directory} would mix hypotheses with the references in "
                f"{source}. Choose another directory."
            )
        hypothesis_directory.mkdir(parents=True, exist_ok=True)
    evaluation = evaluate_diarization(
        *gallery.load_diarization_pipeline(cache),
        corpus,
        rttm=reference_path,
        uem=read_uem(uem_path) if uem_path else None,
        collar=DEFAULT_COLLAR_SECONDS if collar is None else collar,
        conditions=conditions,
        seed=seed,
        workers=workers,
    )
    evaluation = replace(evaluation, settings=metadata | evaluation.settings)
    if as_json:
        print_json(evaluation.as_dict())
    else:
        for result in evaluation.results:
            caption = f"{metadata['corpus']}, {result.condition.label}. {metadata['note'] or ''}"
            print(sanitize_text(caption.strip()), end="\n\n")
            print_summary(result.summary)
    for problem in evaluation.problems:
        print_error(problem)
    if output_directory:
        write_output(json.dumps(evaluation.as_dict(), indent=1), output_directory / "results.json")
        for result in evaluation.results:
            recording_ids, hypotheses = list(result.hypotheses), list(result.hypotheses.values())
            text = format_diarization(hypotheses, "rttm", recording_ids=recording_ids)
            write_output(text, hypothesis_directory / f"{result.condition.label}.rttm")
    return 1 if evaluation.problems else 0
