"""The `train` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from talkprint.cli import options
from talkprint.cli.destinations import check_outputs
from talkprint.cli.output import print_error, print_message
from talkprint.errors import TalkprintError


def train_background_model(
    corpora: Annotated[list[Path], Argument(help="Corpora of people who will not be enrolled.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The file to write.")
    ] = Path("background.talkprint"),
    system_names: Annotated[
        list[str] | None,
        Option("--system", metavar="NAME", help="A system to train. Repeatable.  [default: all]"),
    ] = None,
    adapt: Annotated[
        bool,
        Option(
            "--adapt",
            help="Keep the shipped models, and calibrate them on the corpora's site. "
            "Always so for the system pretrained.",
        ),
    ] = False,
    models: options.Models = None,
    noises: options.Noises = None,
    cache_directory: options.CacheDirectory = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    verbose: options.Verbose = False,
) -> None:
    """Train a background model on your own corpora, or adapt the shipped one to them."""
    from talkprint.core.background import save_background
    from talkprint.corpus import read_corpus
    from talkprint.training.background import train_background
    from talkprint.training.feature_cache import FeatureCache
    from talkprint.training.plan import plan_training
    from talkprint.training.utterances import prepare_corpus

    if output.is_dir() or not output.parent.is_dir():
        raise TalkprintError(f"--output must be a file in an existing directory, got {output}.")
    check_outputs([output], corpora)
    workers = options.create_workers(jobs, scheduler)
    plan = plan_training(system_names or [], models, workers.local, adapt=adapt)
    cache = FeatureCache(cache_directory, config=plan.extraction)
    entry_lists, noise_clips = list(map(read_corpus, corpora)), options.expand_clip_paths(noises)
    prepared = [prepare_corpus(entries, noise_clips, cache, workers) for entries in entry_lists]
    errors = [error for _, corpus_errors in prepared for error in corpus_errors]
    for error in errors:
        print_error(str(error))
    background = train_background([c for c, _ in prepared], plan.systems, workers.local, plan.base)
    save_background(background, output)
    megabytes, speaker_count = output.stat().st_size / 1e6, sum(len(c) for c, _ in prepared)
    print_message(f"Wrote {output} ({megabytes:.1f} MB) from {speaker_count} people.")
    raise Exit(1 if errors else 0)
