"""The `evaluate` and `metrics` commands."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Exit, Option

from talkprint.cli import options
from talkprint.cli.output import print_error, print_json, print_message, print_table, sanitize_text
from talkprint.errors import TalkprintError

if TYPE_CHECKING:
    from talkprint.metrics import Interval, Summary

CORPUS_INDEX_FILES = "manifest.csv", "wav.scp"
DIARIZATION_OPTIONS = "reference", "uem", "collar", "gallery_path"
RECOGNITION_OPTIONS = (
    *("fold_count", "nonmated_fraction", "trials", "gallery_size"),
    *("own_background", "attacks", "no_text", "score_format"),
)

JsonObject = Annotated[bool, Option("--json", help="Print one JSON object.")]
Reference = Annotated[
    Path | None,
    Option("--reference", "--rttm", metavar="RTTM", help="The true turns: a file or a directory."),
]
Uem = Annotated[
    Path | None, Option(metavar="FILE", help="The regions to score.  [default: everything]")
]
Collar = Annotated[
    float | None,
    Option(
        min=0,
        metavar="SECONDS",
        help="The unscored time around each true boundary, half on each side.  [default: 0.5]",
    ),
]


def evaluate_systems(
    context: Context,
    corpus: Annotated[
        Path,
        Argument(
            help="A directory, a CSV manifest or a Kaldi data directory. "
            "For diarization, a directory of recordings and RTTM files."
        ),
    ],
    protocol_name: Annotated[
        str | None,
        Option(
            "--protocol",
            metavar="NAME",
            help="session, kfold, impostors, open-set, trials or diarization.  "
            "[default: diarization with RTTM files, session with sessions, else kfold]",
        ),
    ] = None,
    fold_count: Annotated[
        int, Option("--folds", min=2, metavar="K", help="Number of folds, for kfold.")
    ] = 10,
    nonmated_fraction: Annotated[
        float | None,
        Option(
            "--strangers",
            metavar="FRACTION",
            help="Fraction of speakers who are never enrolled.  "
            "[default: 0.19 for impostors, 0.5 for open-set]",
        ),
    ] = None,
    trials: options.Trials = None,
    gallery_size: Annotated[
        int | None, Option(min=1, metavar="N", help="Split the speakers into galleries of N.")
    ] = None,
    systems: Annotated[
        list[str] | None, Option("--system", metavar="NAME", help="A system's name. Repeatable.")
    ] = None,
    conditions: Annotated[
        list[str] | None,
        Option("--condition", metavar="TEXT", help="Such as clean or dim+babble@0. Repeatable."),
    ] = None,
    snr: Annotated[
        str | None,
        Option(metavar="LEVELS", help="Add clean, and white noise at these dB, such as 20,10,0."),
    ] = None,
    noises: options.Noises = None,
    babble: Annotated[
        Path | None, Option(metavar="CORPUS", help="Speech of other speakers, for babble@SNR.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, metavar="N", help="Seed of the splits, the noise and the bootstrap.")
    ] = 0,
    background: options.BackgroundFile = None,
    models: options.Models = None,
    own_background: Annotated[
        bool, Option("--own-background", help="Train the background on the enrollment clips.")
    ] = False,
    attacks: Annotated[
        bool, Option("--attacks", help="Also run presentation attacks made from the probes.")
    ] = False,
    no_text: Annotated[bool, Option("--no-text", help="Ignore the transcripts.")] = False,
    cache: options.CacheDirectory = None,
    no_cache: options.NoCache = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    output_directory: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write the report and scores.")
    ] = None,
    score_format: Annotated[
        Literal["label", "kaldi", "bob"], Option("--scores", help="The format of the score files.")
    ] = "label",
    note: Annotated[
        str | None, Option(metavar="TEXT", help="A caveat to print beside the results.")
    ] = None,
    reference: Reference = None,
    uem: Uem = None,
    collar: Collar = None,
    gallery_path: Annotated[
        Path | None,
        Option(
            "--gallery",
            metavar="FILE",
            exists=True,
            help="For diarization: the people to name, for the identification error rate.",
        ),
    ] = None,
    as_json: JsonObject = False,
    verbose: options.Verbose = False,
) -> None:
    """Evaluate systems on a corpus under degraded conditions, and write a report."""
    from platformdirs import user_cache_path

    from talkprint import evaluation, read_corpus
    from talkprint.degradations import parse_condition
    from talkprint.evaluation import tables
    from talkprint.training.feature_cache import FeatureCache

    babble_entries = read_corpus(babble, need_speakers=False) if babble else []
    babble_clips = [entry.clip for entry in babble_entries]
    noise_clips = options.expand_clip_paths(noises)
    levels = [level.strip() for level in ["clean", *snr.split(",")]] if snr else []
    snr_conditions = [level if level == "clean" else f"white@{level}" for level in levels]
    parsed_conditions = [
        parse_condition(condition, babble=babble_clips, noises=noise_clips)
        for condition in snr_conditions + (conditions or [])
    ]
    path, workers = corpus.resolve(), options.create_workers(jobs, scheduler)
    corpus_name = path.parent.name if path.name in CORPUS_INDEX_FILES else path.name
    command = shlex.join(["talkprint", *sys.argv[1:]])
    metadata = {"corpus": corpus_name, "note": note, "command": command}
    if protocol_name == "diarization" or (not protocol_name and (reference or _has_rttm(corpus))):
        from talkprint.cli.diarization_metrics import (
            open_evaluated_gallery,
            run_diarization_evaluation,
        )

        options.reject_options(context, RECOGNITION_OPTIONS, "does not apply to diarization")
        exit_status = run_diarization_evaluation(
            corpus,
            open_evaluated_gallery(gallery_path, systems, background, models, workers),
            reference_path=reference,
            uem_path=uem,
            collar=collar,
            conditions=parsed_conditions,
            seed=seed,
            cache=options.select_cache(cache, no_cache),
            workers=workers,
            metadata=metadata,
            output_directory=output_directory,
            as_json=as_json,
        )
        raise Exit(exit_status)
    options.reject_options(context, DIARIZATION_OPTIONS, "requires --protocol diarization")
    protocol = evaluation.Protocol(
        protocol_name, fold_count, nonmated_fraction, trials, gallery_size
    )
    entries = [replace(entry, text=None) if no_text else entry for entry in read_corpus(corpus)]
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)  # an invalid path fails early
    result = evaluation.evaluate(
        entries,
        protocol=protocol,
        systems=systems or (),
        conditions=parsed_conditions,
        background=background,
        own_background=own_background,
        models=models,
        attacks=attacks,
        cache=FeatureCache(None if no_cache else cache or user_cache_path("talkprint")),
        seed=seed,
        workers=workers,
    )
    result = replace(result, settings=metadata | result.settings)
    if as_json:
        print_json(result.as_dict())
    else:
        result_tables = (
            tables.build_accuracy_table(result.results),
            tables.build_decision_table(result.results),
        )
        for table in *result_tables, *tables.build_attack_tables(result.attacks):
            print_table(table.headers, [list(row.values()) for row in table.rows])
            print()
        caption = f"{corpus_name}, {result.settings['protocol']} protocol. {note or ''}"
        print(sanitize_text(caption.strip()))
    for problem in result.problems:
        print_error(problem)
    if output_directory:
        from talkprint.evaluation.report import write_report

        print_message(f"Wrote {write_report(result, output_directory, scores=score_format)}.")
    raise Exit(1 if result.problems else 0)


def compute_metrics(
    context: Context,
    scores: Annotated[
        Path,
        Argument(
            help="A score file: `label score`, Kaldi or bob CSV. "
            "With --reference, a system's RTTM file or a directory of them."
        ),
    ],
    trials: options.Trials = None,
    threshold: Annotated[
        float | None, Option(metavar="T", help="Count the errors of accepting scores >= T.")
    ] = None,
    prior: Annotated[float, Option(metavar="P", help="The target prior of the DCFs.")] = 0.01,
    reject_failures: Annotated[
        bool, Option("--reject-failures", help="Count a score of NaN as a rejection in every rate.")
    ] = False,
    reference: Reference = None,
    uem: Uem = None,
    collar: Collar = None,
    as_json: JsonObject = False,
    verbose: options.Verbose = False,
) -> None:
    """Compute the error rates of a score file, or of an RTTM file against its reference."""
    from talkprint.corpus import read_scores
    from talkprint.metrics import Cost, summarise

    if reference:
        from talkprint.cli.diarization_metrics import print_rttm_metrics

        unused = "trials", "threshold", "prior", "reject_failures"
        options.reject_options(context, unused, "does not apply with --reference")
        raise Exit(print_rttm_metrics(scores, reference, uem, collar, as_json))
    options.reject_options(context, ("uem", "collar"), "requires --reference RTTM")
    if scores.suffix.lower() == ".rttm":
        raise TalkprintError(f"{scores} is an RTTM file, which requires --reference RTTM.")
    cost, scored_trials = Cost(prior), read_scores(scores, trials)
    summary = summarise(
        scored_trials, cost=cost, threshold=threshold, reject_failures=reject_failures
    )
    if as_json:
        print_json(summary.as_dict())
    else:
        print_table(["Metric", str(scores)], _format_summary(summary, prior).items())


def _has_rttm(corpus: Path) -> bool:
    """Return whether `corpus` is an annotated recording, or a directory of them with no index."""
    if not corpus.is_dir():
        return corpus.suffix != ".csv" and corpus.is_file() and corpus.with_suffix(".rttm").exists()
    has_index = any((corpus / name).exists() for name in CORPUS_INDEX_FILES)
    return not has_index and any(corpus.glob("*.rttm", case_sensitive=False))


def _format_summary(summary: Summary, prior: float) -> dict[str, str]:
    rows = {
        "Trials": f"{summary.targets} targets, {summary.nontargets} non-targets",
        "Failures to acquire": f"{summary.failures} ({summary.failure_rate:.2%})",
        f"EER ({summary.eer_definition})": _format_rate(summary.eer, summary.eer_interval),
    }
    if summary.failures:
        rows["EER with failures rejected"] = f"{summary.eer_with_failures:.2%}"
    costs = {
        f"minDCF at prior {prior:g}": summary.min_dcf,
        "actDCF": summary.act_dcf,
        "Cllr": summary.cllr,
        "minCllr": summary.min_cllr,
    }
    rows |= {name: "n/a" if cost is None else f"{cost:.4f}" for name, cost in costs.items()}
    for fmr, fnmr in summary.fnmr_at_fmr.items():
        rows[f"FNMR at FMR {float(fmr):.1%}"] = f"{fnmr:.2%}"
    if errors := summary.at_threshold:
        rows["False matches"] = f"{errors.false_matches} of {errors.nontargets} ({errors.fmr:.2%})"
        rows["False non-matches"] = (
            f"{errors.false_non_matches} of {errors.targets} ({errors.fnmr:.2%})"
        )
    if identification := summary.identification:
        rows["Rank-1"] = _format_rate(identification.rank1, identification.rank1_interval)
        for fpir, fnir in identification.fnir_at_fpir.items():
            rows[f"FNIR at FPIR {float(fpir):.1%}"] = f"{fnir:.2%}"
    return rows


def _format_rate(rate: float, interval: Interval) -> str:
    return f"{rate:.2%} (95 % interval {interval.low:.2%} to {interval.high:.2%})"
