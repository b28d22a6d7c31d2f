"""Reads CSV manifests, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from itertools import chain
from pathlib import Path

from talkprint.corpus.entry import Entry, create_excerpt
from talkprint.corpus.text_files import Header, LineReader, open_lines, parse_column_names
from talkprint.corpus.times import infer_decimal_mark, is_time, parse_time
from talkprint.errors import ClipError, CorpusError
from talkprint.media import ClipLike, FeatureArrays

type Row = dict[str, str]

_SPAN_SYNONYMS = {
    "start": ("start", "begin", "beginning", "beg", "from", "onset", "offset", "inpoint"),
    "end": ("end", "stop", "finish", "to", "until", "outpoint"),
}
_SPAN_AFFIX = (
    r"(?:time|timestamp|timecode|tc|ts|t|at|point|pos|position|clip|segment|seg|utterance|utt"
    r"|s|secs?|seconds?|ms|msec|millis|milliseconds|mins?|minutes|frames?|samples?|h*m+s+)*"
)
_SPAN_COLUMN_IN_SECONDS = re.compile(r"(start|end)(?:_?time)?[\W_]+(?:s|secs?|seconds)\W*")
_MIN_TYPO_SIMILARITY = 0.8


def read_manifest(path: Path, need_speakers: bool) -> list[Entry]:
    """Return an entry for each row of `path[,speaker][,session][,text][,start][,end]`.

    Raises:
        CorpusError: The header or a row is malformed or ambiguous.
    """
    with open_lines(path) as reader:
        header = _read_header(reader, need_speakers)
        rows = dict(_iterate_rows(reader, header, need_speakers))
    _check_span_columns(reader, header, list(rows.values()))
    times = (row.get(column, "") for row in rows.values() for column in _SPAN_SYNONYMS)
    decimal_mark = infer_decimal_mark(times, header.delimiter)
    entries = []
    for line_number, row in rows.items():
        try:
            entries.append(_create_entry(path.parent, row, decimal_mark))
        except (CorpusError, ClipError) as error:
            raise reader.create_error(str(error), line_number) from error
    return entries


def _read_header(reader: LineReader, need_speakers: bool) -> Header:
    header = reader.find_header(lambda columns: "path" in columns)
    if header is None:
        line_number, line = reader.leading_lines[0]
        raise reader.create_error(
            f"{line.strip()[:80]!r} is not a header with a 'path' column, and none follows. "
            "Start the file with path,speaker.",
            line_number,
        )
    if need_speakers and "speaker" not in header.columns:
        raise reader.create_error(
            f"the columns are {', '.join(header.columns)}. Add one named speaker.",
            header.line_number,
        )
    return header


def _iterate_rows(
    reader: LineReader, header: Header, need_speakers: bool
) -> Iterator[tuple[int, Row]]:
    """Yield (line number, cells by column name) for each row."""
    columns = [_normalize_span_column(name, header.columns) for name in header.columns]
    lines = reader.iterate_lines(header.line_number)
    for line in lines:
        if parse_column_names(line, header.delimiter) == header.columns:  # concatenated files
            continue
        cells = [cell.strip() for cell in _parse_cells(reader, line, lines, header.delimiter)]
        if extra_cells := [cell for cell in cells[len(columns) :] if cell]:
            raise reader.create_error(
                f"{extra_cells[0]!r} has no column in the header. "
                f"Put quotes around a value that contains {header.delimiter!r}."
            )
        row = dict(zip(columns, cells, strict=False))
        for column in ["path", "speaker"] if need_speakers else ["path"]:
            if not row.get(column):
                raise reader.create_error(
                    f"{reader.line.strip()!r} has no {column}. Fill it in, or delete the row."
                )
        yield reader.line_number, row


def _parse_cells(
    reader: LineReader, line: str, remaining_lines: Iterator[str], delimiter: str
) -> list[str]:
    create_csv_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    cells = next(create_csv_reader([line.rstrip("\n") + "\n"]))
    if not cells[-1].endswith("\n"):
        return cells
    # A quoted cell spans lines. Strict mode keeps an unmatched quote from consuming later rows.
    line_number = reader.line_number
    try:
        return next(create_csv_reader(chain([line], remaining_lines), strict=True))
    except csv.Error as error:
        raise reader.create_error(
            f"a quote in {line.strip()!r} is not closed. Close it or delete it.", line_number
        ) from error


def _normalize_span_column(name: str, columns: list[str]) -> str:
    """Map a name that states seconds, such as "start_(s)", to "start" or "end"."""
    match = _SPAN_COLUMN_IN_SECONDS.fullmatch(name)
    return match[1] if match and match[1] not in columns else name


def _check_span_columns(reader: LineReader, header: Header, rows: list[Row]) -> None:
    """Reject a column that appears to delimit the clips but would be ignored."""
    columns = [_normalize_span_column(name, header.columns) for name in header.columns]
    for name in columns:
        if name in _SPAN_SYNONYMS or not any(is_time(row.get(name, "")) for row in rows):
            continue
        for expected in _SPAN_SYNONYMS:
            if expected not in columns and _resembles_span_column(name, expected):
                raise reader.create_error(
                    f"the column {name!r} is not recognized. Rename it {expected!r} if it is the "
                    f"{expected} of each clip in seconds or H:MM:SS.s, or else 'other_{name}'.",
                    header.line_number,
                )
        is_duration = re.match(r"(dur|duration|length)(?![a-z])", name)
        if is_duration and "start" in columns and "end" not in columns:
            raise reader.create_error(
                f"the column {name!r} does not delimit a clip. Add a column named 'end'.",
                header.line_number,
            )


def _resembles_span_column(name: str, expected: str) -> bool:
    letters = re.sub(r"[^a-z]", "", name)
    synonyms = "|".join(_SPAN_SYNONYMS[expected])
    return (
        re.fullmatch(f"{_SPAN_AFFIX}(?:{synonyms}){_SPAN_AFFIX}", letters) is not None
        or sorted(letters) == sorted(expected)
        or SequenceMatcher(None, letters, expected).ratio() >= _MIN_TYPO_SIMILARITY
    )


def _create_entry(directory: Path, row: Row, decimal_mark: str | None) -> Entry:
    path, entry_id = directory / row["path"].replace("\\", "/"), row["path"]
    start, end = (_parse_span_time(row, column, decimal_mark) for column in ("start", "end"))
    has_span = bool(start) or end is not None
    clip: ClipLike = path
    if path.suffix.lower() == ".npz":
        if has_span:
            raise CorpusError(f"{entry_id!r} holds precomputed features. Clear its start and end.")
        clip = FeatureArrays(path)
    elif has_span:
        start = start or 0.0
        if end is not None and end <= start:
            raise CorpusError(f"end must be after start ({start:g} s), got {row['end']!r}.")
        clip = create_excerpt(path, start, end)
        entry_id += f"[{start:.10g}-{'' if end is None else f'{end:.10g}'}]"
    speaker, session, text = (
        unicodedata.normalize("NFC", " ".join(row.get(column, "").split())) or None
        for column in ("speaker", "session", "text")
    )
    return Entry(clip=clip, id=entry_id, speaker=speaker, session=session, text=text)


def _parse_span_time(row: Row, column: str, decimal_mark: str | None) -> float | None:
    cell = row.get(column, "")
    if not cell or (column == "end" and cell == "-1"):  # Kaldi's end of the recording
        return None
    try:
        return parse_time(cell, decimal_mark)
    except CorpusError as error:
        raise CorpusError(f"{column} {error}") from error
