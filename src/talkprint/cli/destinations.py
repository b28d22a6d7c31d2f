"""Resolves --output and --format to files, and keeps outputs from overwriting inputs."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from talkprint.cli.output import print_message, sanitize_text
from talkprint.errors import TalkprintError

if TYPE_CHECKING:
    from talkprint.diarization.outputs import OutputFormat

DEFAULT_DIRECTORY_FORMAT: OutputFormat = "rttm"
_DATABASE_HEADER = b"SQLite format 3\0"


@dataclass(frozen=True)
class OutputPlan:
    format: OutputFormat
    path: Path | None
    """None is stdout."""
    paths_by_id: dict[str, Path]
    """If `path` is a directory, the file of each recording ID."""


def plan_outputs(
    output: str | None,
    format: OutputFormat | None,
    default_format: OutputFormat | None,
    recording_ids: Sequence[str],
    input_paths: Iterable[str | Path | None],
    is_batch: bool,
) -> OutputPlan | None:
    """Validate --output and --format before any work. Return None if there is nothing to write.

    The format is `format`, else that of the suffix of `output`, else `default_format`. With
    `is_batch`, an `output` without a suffix is a directory.

    Raises:
        TalkprintError: if the format is unknown or cannot hold all the recordings, or if an output
            is an input.
    """
    from talkprint.diarization.archive import MEDIA_SUFFIXES
    from talkprint.diarization.outputs import OUTPUT_FORMATS, SINGLE_RECORDING_FORMATS

    path = None if output in (None, "-") else Path(output)
    if path and (
        path.is_dir() or str(output).endswith(("/", os.sep)) or (is_batch and not path.suffix)
    ):
        format = format or default_format or DEFAULT_DIRECTORY_FORMAT
        paths_by_id = {key: path / f"{key}.{format}" for key in recording_ids}
        check_outputs(paths_by_id.values(), input_paths)
        path.mkdir(parents=True, exist_ok=True)
        return OutputPlan(format, path, paths_by_id)
    if path:
        check_outputs([path], input_paths)
        if path.suffix.lower() in MEDIA_SUFFIXES:  # as after `-o *.mp4`
            raise TalkprintError(f"--output {path} is the name of a recording. Choose another.")
        suffix = path.suffix.lower().removeprefix(".")
        if suffix in OUTPUT_FORMATS and format not in (None, suffix):
            raise TalkprintError(f"--format is {format}, but --output is {path}. Change one.")
        format = cast("OutputFormat", suffix) if suffix in OUTPUT_FORMATS else format
        if not (format or default_format):
            suffixes = ", ".join(f".{name}" for name in OUTPUT_FORMATS)
            raise TalkprintError(f"--output {path} must end in {suffixes}, or pass --format.")
    if not (format := format or default_format):
        return None
    if len(recording_ids) > 1 and format in SINGLE_RECORDING_FORMATS:
        raise TalkprintError(
            f"--format {format} holds one recording, got {len(recording_ids)}. Pass -o DIRECTORY."
        )
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    return OutputPlan(format, path, {})


def check_outputs(output_paths: Iterable[Path], input_paths: Iterable[str | Path | None]) -> None:
    """Raise TalkprintError if an output is a database, or an input under any name or link."""
    input_ids = {_get_file_id(Path(path)) for path in input_paths if path}
    for path in output_paths:
        if _get_file_id(path) in input_ids:
            raise TalkprintError(f"The output {path} is also an input. Choose another --output.")
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_DATABASE_HEADER)) == _DATABASE_HEADER:
                    raise TalkprintError(
                        f"The output {path} is a database. Pass a gallery as --gallery, and "
                        "choose another --output."
                    )


def write_output(text: str, path: Path | None) -> None:
    """Write UTF-8 to `path`, or to stdout if it is None."""
    if path:
        path.write_bytes(text.encode())
        print_message(f"Wrote {path}.")
    elif sys.stdout.isatty():
        print(sanitize_text(text.replace("\r\n", "\n")), end="")
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())


def _get_file_id(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino
