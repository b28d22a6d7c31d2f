"""Writes an evaluation's output directory: the HTML report, data files, plots and scores."""

import json
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from talkprint.corpus import ScoreFormat, write_scores
from talkprint.evaluation import tables
from talkprint.evaluation.measures import Result
from talkprint.evaluation.plots import render_plots
from talkprint.evaluation.runner import Evaluation

PROTOCOL_DESCRIPTIONS = {
    "session": "Each speaker is enrolled on their first session, and their other clips are probes.",
    "kfold": "Each speaker's clips are split into folds. Each fold probes a gallery of the others.",
    "impostors": "Clients are enrolled, and only speakers who are not enrolled count as impostors.",
    "open-set": "Some speakers are enrolled. The rest are non-mated, and should match nobody.",
    "trials": "The trials are those of a list, and each model is enrolled alone.",
}


def write_report(
    evaluation: Evaluation, output_directory: Path, *, scores: ScoreFormat = "label"
) -> Path:
    """Write report.html, results.{json,csv,md}, plots/ and scores/, and return the HTML's path.

    Args:
        evaluation: The report also shows any "corpus", "note" and "command" in its settings.
        output_directory: Created if it does not exist.
        scores: The format of the score files.

    Raises:
        OSError: A file cannot be written (CorpusError for a score file).
    """
    settings, results = evaluation.settings, evaluation.results
    note = settings.get("note") or ""
    for name in "plots", "scores":
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    overview = tables.build_overview_table(results)
    detail_tables = [
        tables.build_accuracy_table(results),
        tables.build_decision_table(results),
        *tables.build_attack_tables(evaluation.attacks),
    ]
    plots = render_plots(results, note)
    html = (
        _create_template_environment()
        .get_template("report.html")
        .render(
            settings=settings,
            protocol=PROTOCOL_DESCRIPTIONS[settings["protocol"]],
            note=note,
            overview=overview,
            tables=[*detail_tables, tables.build_speaker_table(results)],
            plots=plots,
            problems=evaluation.problems,
        )
    )
    files = {
        "results.json": json.dumps(evaluation.as_dict(), indent=1, allow_nan=False),
        "results.csv": tables.format_csv(results),
        "results.md": _format_markdown([overview, *detail_tables], note),
        "report.html": html,
    }
    for name, text in (files | {f"plots/{plot.name}.svg": plot.svg for plot in plots}).items():
        # A clip's path may contain surrogate escapes.
        (output_directory / name).write_bytes(text.encode(errors="replace"))
    _write_score_files(results, output_directory / "scores", scores)
    return output_directory / "report.html"


def _create_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    return environment


def _format_markdown(result_tables: Sequence[tables.Table], note: str) -> str:
    suffix = f" {tables.escape_markdown(note)}" if note else ""
    return "\n".join(
        f"### {table.title}\n\n{table.caption}{suffix}\n\n{table.to_markdown()}"
        for table in result_tables
    )


def _write_score_files(results: Sequence[Result], directory: Path, format: ScoreFormat) -> None:
    for result in results:
        name = f"{result.system}_{result.condition.label}_{result.part}"
        path = directory / f"{name}.{'csv' if format == 'bob' else 'txt'}"
        # All results have the same trials, so one trial list is enough.
        trials = directory / "trials" if format == "kaldi" and result is results[0] else None
        write_scores(path, result.scores, format, trials=trials)
