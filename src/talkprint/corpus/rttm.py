"""NIST's RTTM (speaker turns) and UEM (scored regions) files."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from talkprint.core.types import Segment
from talkprint.corpus.text_files import PathLike, read_text
from talkprint.errors import CorpusError
from talkprint.media import get_clip_name

RTTM_SYNTAX = "SPEAKER RECORDING CHANNEL START DURATION <NA> <NA> LABEL <NA> <NA>"
UEM_SYNTAX = "RECORDING CHANNEL START END"
_COMMENT_PREFIXES = ";;", "#"
_OTHER_RECORD_TYPES = (
    *("SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"),
    *("EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"),
)


class LabeledSegment(NamedTuple):
    start: float
    end: float
    label: str


def read_rttm(source: PathLike | BinaryIO) -> dict[str, list[LabeledSegment]]:
    """Return the speaker turns of each recording ID, in order of start.

    `source` is a file, or a directory of `*.rttm` files. A file with no turns stands for a
    recording without speech, whose ID is the file's stem.

    Raises:
        CorpusError: with the file and line of an invalid record.
    """
    recordings: dict[str, list[LabeledSegment]] = {}
    for file in _list_files(source, ".rttm"):
        is_empty = True
        for location, fields in _read_records(file):
            if fields[0].upper() in _OTHER_RECORD_TYPES:
                continue
            if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10:
                raise CorpusError(f"{location}: expected `{RTTM_SYNTAX}`, with no space in a name.")
            has_confidence = fields[8:9] in ([], ["<NA>"]) or _is_number(fields[8])
            if fields[7] == "<NA>" or not has_confidence:
                raise CorpusError(f"{location}: field 8 must be the label. Remove spaces in names.")
            start = _parse_seconds(fields[3], "START", location)
            end = start + _parse_seconds(fields[4], "DURATION", location)
            turns, is_empty = recordings.setdefault(fields[1], []), False
            if end > start:
                turns.append(LabeledSegment(start, end, fields[7]))
        if is_empty:
            recordings.setdefault(Path(get_clip_name(file)).stem, [])
    return {recording_id: sorted(set(turns)) for recording_id, turns in recordings.items()}


def read_uem(source: PathLike | BinaryIO) -> dict[str, list[Segment]]:
    """Return the scored regions of each recording ID, from a file or a directory of `*.uem` files.

    Raises:
        CorpusError: with the file and line of an invalid record.
    """
    recordings: dict[str, list[Segment]] = {}
    for file in _list_files(source, ".uem"):
        for location, fields in _read_records(file):
            if len(fields) != 4:
                raise CorpusError(f"{location}: expected `{UEM_SYNTAX}`.")
            start = _parse_seconds(fields[2], "START", location)
            end = _parse_seconds(fields[3], "END", location)
            if end < start:
                raise CorpusError(f"{location}: END ({end:g}) is before START ({start:g}).")
            recordings.setdefault(fields[0], []).append(Segment(start, end))
    return recordings


def _list_files(source: PathLike | BinaryIO, suffix: str) -> Sequence[PathLike | BinaryIO]:
    if not isinstance(source, str | os.PathLike) or not (path := Path(source)).is_dir():
        return [source]
    files = sorted(path.rglob(f"[!.]*{suffix}", case_sensitive=False))
    if not files:
        raise CorpusError(f"{path}: the directory has no {suffix} file.")
    return files


def _read_records(file: PathLike | BinaryIO) -> Iterator[tuple[str, list[str]]]:
    """Yield the location, for error messages, and the fields of each line."""
    for line_number, line in enumerate(read_text(file).split("\n"), 1):
        fields = line.strip("\x1a\ufeff").split()
        if fields and not fields[0].startswith(_COMMENT_PREFIXES):
            yield f"{get_clip_name(file)}, line {line_number}", fields


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _parse_seconds(text: str, field_name: str, location: str) -> float:
    if not _is_number(text) or float(text) < 0:
        raise CorpusError(f"{location}: {field_name} must be seconds such as 1.25, got {text!r}.")
    return float(text)
