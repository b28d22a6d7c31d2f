"""The `identify` and `verify` commands."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from talkprint.cli import options
from talkprint.cli.output import print_error, print_json, print_table

if TYPE_CHECKING:
    from talkprint import Failure, Identification, Verification


def identify_clips(
    clips: options.Clips = None,
    corpus: options.Corpus = None,
    text: options.Text = None,
    start: options.Start = None,
    end: options.End = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Number of candidates to list.")] = 3,
    false_match_rate: options.FalseMatchRate = 0.001,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Identify the speaker of each clip among the enrolled people."""
    entries = options.collect_entries(
        None, clips, corpus, text, require_speakers=False, start=start, end=end
    )
    gallery = options.open_gallery(gallery_path, jobs, models)
    results = gallery.identify_all(entries, top=top, false_match_rate=false_match_rate)
    raise Exit(print_results(results, as_json))


def verify_claims(
    name: options.Name = None,
    clips: options.Clips = None,
    corpus: options.Corpus = None,
    text: options.Text = None,
    start: options.Start = None,
    end: options.End = None,
    false_match_rate: options.FalseMatchRate = 0.001,
    voice_only: Annotated[
        bool, Option("--voice-only", help="Ignore the video. A replayed voice can then pass.")
    ] = False,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Verify that the named person is the speaker of each clip."""
    entries = options.collect_entries(
        name, clips, corpus, text, require_speakers=True, start=start, end=end
    )
    gallery = options.open_gallery(gallery_path, jobs, models)
    results = gallery.verify_all(entries, false_match_rate=false_match_rate, voice_only=voice_only)
    raise Exit(print_results(results, as_json))


def print_results(
    results: Iterable[Identification | Verification | Failure], as_json: bool = False
) -> int:
    """Print `results` as a table or as JSON lines, and return the exit status."""
    from talkprint import Failure

    exit_status, rows = 0, []
    for result in results:
        if as_json:
            print_json(result.as_dict())
        if isinstance(result, Failure):
            print_error(result.error)
            exit_status = 2
        else:
            exit_status = max(exit_status, 0 if result.decision in ("match", "accept") else 1)
            rows.append(_format_row(result))
    if rows and not as_json:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    return exit_status


def _format_row(result: Identification | Verification) -> dict[str, str]:
    from talkprint import Identification

    row = {"Clip": result.clip, "Decision": result.decision}
    if isinstance(result, Identification):
        row["Ranking (LLR)"] = "  ".join(
            f"{candidate.name} {candidate.llr:+.1f}" for candidate in result.ranking
        )
        unpassed_checks = [
            f"{name} {check.outcome}"
            for name, check in result.checks.items()
            if check.outcome in ("fail", "unsure")
        ]
        row["Checks"] = ", ".join(unpassed_checks) or "ok"
    else:
        row |= {"Claim": result.name, "LLR": f"{result.llr:+.1f}"}
    weights = "  ".join(
        f"{expert_name} {evidence.weight:.0%}"
        for expert_name, evidence in result.evidence.items()
        if evidence.score is not None
    )
    return row | {"Weights": weights, "Reason": result.reason}
