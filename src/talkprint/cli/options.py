"""Options shared by several commands, and the objects built from them."""

import logging
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import talkprint
from talkprint.cli.output import configure_logging, print_message, track_progress
from talkprint.errors import TalkprintError

if TYPE_CHECKING:
    from talkprint import Entry, Gallery
    from talkprint.media import ClipLike
    from talkprint.workers import Workers

logger = logging.getLogger(__name__)

DEFAULT_GALLERY = Path("talkprint.db")


def _enable_debug_logging(is_requested: bool) -> None:
    if is_requested:
        configure_logging(logging.DEBUG)
        logger.debug("talkprint %s, Python %s", talkprint.__version__, sys.version)


Verbose = Annotated[
    bool,
    Option("--verbose", "-v", callback=_enable_debug_logging, help="Write debug logs to stderr."),
]
Name = Annotated[str | None, Argument(help="The person's name.", show_default=False)]
Clips = Annotated[list[str] | None, Argument(help="Video or audio files.", show_default=False)]
GalleryFile = Annotated[
    Path, Option("--gallery", metavar="FILE", envvar="TALKPRINT_GALLERY", help="The gallery file.")
]
Corpus = Annotated[
    Path | None,
    Option("--from", metavar="CORPUS", help="A directory of NAME/clip files, or a CSV manifest."),
]
Text = Annotated[
    str | None, Option("--text", metavar="WORDS", help="The transcript or prompt of the clips.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object per line.")]
Jobs = Annotated[int | None, Option(min=1, help="Number of parallel jobs.  [default: all cores]")]
BackgroundFile = Annotated[
    Path | None,
    Option("--background", metavar="FILE", help="A background model from `talkprint train`."),
]
Models = Annotated[
    Path | None,
    Option(
        "--models",
        metavar="DIR",
        envvar="TALKPRINT_MODELS",
        help="A directory of pretrained models, instead of those of `talkprint models download`.",
    ),
]
Noises = Annotated[
    list[Path] | None,
    Option("--noise", metavar="PATH", help="A noise file, or a directory of them. Repeatable."),
]
CacheDirectory = Annotated[
    Path | None,
    Option("--cache", metavar="DIR", envvar="TALKPRINT_CACHE", help="The cache directory."),
]
NoCache = Annotated[bool, Option("--no-cache", help="Do not read or write the cache.")]
FalseMatchRate = Annotated[
    float, Option(metavar="P", help="The maximum fraction of impostors that match one person.")
]
Start = Annotated[
    str | None, Option(metavar="TIME", help="Use each clip from here: seconds, or [H:]M:SS.")
]
End = Annotated[str | None, Option(metavar="TIME", help="Use each clip up to here.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, such as tcp://host:8786.")
]
Trials = Annotated[Path | None, Option(metavar="FILE", help="A Kaldi or VoxCeleb trial list.")]


def create_workers(jobs: int | None, scheduler: str | None = None) -> Workers:
    """Return the executor for --jobs and --scheduler, with a progress bar."""
    if scheduler:
        from talkprint.cluster import Cluster

        return Cluster(jobs, track_progress, address=scheduler)
    from talkprint.workers import Workers

    return Workers(jobs, track_progress, fork=sys.platform == "linux")


def open_gallery(
    path: Path, jobs: int | None = None, models: Path | None = None, scheduler: str | None = None
) -> Gallery:
    from talkprint import Gallery

    gallery = Gallery(path, models=models, workers=create_workers(jobs, scheduler))
    warn_if_models_unused(models, gallery)
    return gallery


def warn_if_models_unused(models: Path | None, gallery: Gallery) -> None:
    if models and not gallery.pretrained:
        print_message(
            f"Note: {gallery.path} uses {gallery.uses}, not those in {models}. "
            "Run `talkprint rebuild` to switch to them."
        )


def reject_options(context: Context, parameter_names: Collection[str], reason: str) -> None:
    """Raise TalkprintError if the command line sets an option that would be ignored."""
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name in parameter_names and source and source.name == "COMMANDLINE":
            raise TalkprintError(f"{parameter.opts[0]} {reason}.")


def collect_entries(
    name: str | None,
    clips: list[str] | None,
    corpus: Path | None,
    text: str | None,
    *,
    require_speakers: bool,
    start: str | None = None,
    end: str | None = None,
) -> list[Entry]:
    """Return an entry for each of `clips` from `start` to `end`, or the entries of `corpus`.

    Raises:
        TalkprintError: unless exactly one of `clips` and `corpus` is given.
    """
    from talkprint import Entry, read_corpus

    if bool(corpus) == bool(clips or name) or not (corpus or clips):
        arguments = "NAME CLIP..." if require_speakers else "CLIP..."
        raise TalkprintError(f"Pass either {arguments} or --from CORPUS.")
    if corpus:
        if start is not None or end is not None:
            raise TalkprintError("--start and --end do not apply with --from. Use its columns.")
        entries = read_corpus(corpus, need_speakers=require_speakers)
        return [replace(entry, text=entry.text or text) for entry in entries]
    return [
        Entry(clip=_cut_clip(clip, start, end), id=clip, speaker=name, text=text)
        for clip in clips or []
    ]


def find_recording_paths(paths: list[str]) -> list[str]:
    """Replace each directory with the recordings below it. Raises TalkprintError if it has none."""
    from talkprint.gallery.archives import expand_directories

    if not (recordings := expand_directories(paths)):
        raise TalkprintError(f"{', '.join(paths)}: no video or audio file was found.")
    return list(dict.fromkeys(map(str, recordings)))


def select_cache(directory: Path | None, is_disabled: bool) -> Path | bool:
    """Return the `cache` argument for --cache and --no-cache."""
    return False if is_disabled else directory or True


def _cut_clip(path: str, start: str | None, end: str | None) -> ClipLike:
    from talkprint.corpus.entry import create_excerpt
    from talkprint.corpus.times import parse_time

    if start is None and end is None:
        return path
    start_seconds = 0.0 if start is None else parse_time(start.strip())
    return create_excerpt(
        Path(path), start_seconds, None if end is None else parse_time(end.strip())
    )


def expand_clip_paths(paths: list[Path] | None) -> list[ClipLike]:
    """Replace each directory in `paths` with the clips that it contains."""
    from talkprint.corpus import find_clips

    return [
        clip for path in paths or [] for clip in (find_clips(path) if path.is_dir() else [path])
    ]
