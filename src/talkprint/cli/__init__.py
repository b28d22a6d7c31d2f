"""The command-line interface. Commands import their dependencies when they run, to start fast."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

import talkprint
from talkprint.cli import (
    clips,
    demo,
    diarize,
    evaluate,
    inspect,
    models,
    options,
    people,
    rebuild,
    recognition,
    serve,
    train,
)
from talkprint.cli.output import print_error
from talkprint.errors import TalkprintError

logger = logging.getLogger(__name__)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "enroll": people.enroll_people,
    "identify": recognition.identify_clips,
    "verify": recognition.verify_claims,
    "diarize": diarize.diarize_recordings,
    "search": diarize.search_recordings,
    "compare": clips.compare_two_clips,
    "embed": clips.embed_clips,
    "list": people.list_people,
    "remove": people.remove_person,
    "inspect": inspect.inspect_clip,
    "evaluate": evaluate.evaluate_systems,
    "metrics": evaluate.compute_metrics,
    "train": train.train_background_model,
    "serve": serve.run_server,
    "models": models.manage_models,
    "rebuild": rebuild.rebuild_from_corpus,
    "cache": diarize.manage_cache,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"talkprint {talkprint.__version__}")
        raise Exit


app = Typer(
    help="Identify who is speaking in a video, and when, from the voice, face and lips.\n\n"
    "Exit status: 0 if every clip was processed, matched or accepted; 1 if one was not; "
    "2 on an error.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _function in COMMANDS.items():
    app.command(_name)(_function)


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: options.Verbose = False,
) -> None:
    """Declare the options that precede the command name. Their callbacks apply them."""


def main() -> None:
    """Run the command in `sys.argv`. Bad input exits with status 2 and no traceback."""
    # Clips are processed in parallel, so nested thread pools would only add startup time.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    atexit.register(gc.freeze)  # skips the final garbage collection, about 0.1 s
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for legacy encodings such as cp1252
    try:
        app()
    except (TalkprintError, OSError) as error:
        logger.debug("The command failed", exc_info=True)
        if isinstance(error, OSError):
            print_error(f"{error.filename or 'output'}: {error.strerror}.")
        else:
            print_error(str(error))
        sys.exit(2)
