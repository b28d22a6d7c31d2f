"""Parses large tables of names, labels and scores with `numpy.loadtxt`."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from talkprint.core.scores import NameEncoder
from talkprint.corpus.text_files import DELIMITERS, Header, LineReader, parse_column_names

HEADER_REMEDY = "Each row needs a value in every column."
WORD_LABELS = {"target": True, "nontarget": False, "tgt": True, "imp": False}
WORD_LABELS |= {"genuine": True, "impostor": False, "true": True, "false": False}
_NIST_COLUMNS = {"modelid": "model", "segmentid": "probe", "targettype": "label", "llr": "score"}
_NUMERIC_LABEL = re.compile(r"[-+]?[01](\.0*)?(e\+?0+)?")  # NumPy saves 1 as 1.000e+00


class Column(NamedTuple):
    name: str
    dtype: str
    converter: Callable[[str], Any] | None = None


class _LabelCache(dict[str, bool]):
    def __missing__(self, cell: str) -> bool:
        if (label := parse_label(cell)) is None:
            raise ValueError(f"{cell!r} is not a label")
        self[cell] = label
        return label


def parse_label(cell: str) -> bool | None:
    """Return whether `cell` labels a target trial, or None if it is not a label."""
    text = cell.strip().lower()
    return float(text) > 0 if _NUMERIC_LABEL.fullmatch(text) else WORD_LABELS.get(text)


def create_name_column(name: str, encoder: NameEncoder) -> Column:
    return Column(name, "i4", encoder.__getitem__)


def create_label_column() -> Column:
    return Column("label", "?", _LabelCache().__getitem__)


def create_score_column(delimiter: str) -> Column:
    # Spreadsheets delimit with semicolons in locales whose decimal mark is the comma.
    return Column("score", "f8", _parse_decimal_comma if delimiter == ";" else None)


def _parse_decimal_comma(cell: str) -> float:
    return float(cell.replace(",", "."))


def peek_first_row(reader: LineReader) -> Header:
    """Return the line number, delimiter and cells of the first row that is not a comment."""
    rows = [row for row in reader.leading_lines if row[1][0] != "#"] or reader.leading_lines
    line_number, line = rows[0]
    delimiter = _detect_delimiter([line for _, line in rows])
    return Header(line_number, delimiter, parse_column_names(line, delimiter))


def _detect_delimiter(lines: list[str]) -> str:
    """Names may contain spaces or punctuation, whichever is not the delimiter."""
    line = lines[0]
    for delimiter in "|;,":
        first, *rest = line.split(delimiter)
        separates_value = len(rest) == 2 and (
            parse_label(first) is not None or _is_score_or_label(rest[-1])
        )
        if rest and (len(line.split()) == 1 or f"{delimiter} " in line or separates_value):
            return delimiter
    is_tab_delimited = line.count("\t") == 2 and any(len(row.split()) > 3 for row in lines)
    return "\t" if is_tab_delimited else " "


def _is_score_or_label(cell: str) -> bool:
    try:
        _parse_decimal_comma(cell)
    except ValueError:
        return parse_label(cell) is not None
    return True


def read_table(
    reader: LineReader, skipped_line_count: int, delimiter: str, columns: list[Column], remedy: str
) -> np.ndarray:
    """Return the remaining rows as a structured array (rows,) with a field for each column.

    Args:
        delimiter: One character. " " stands for any whitespace.
        remedy: The sentence that ends the error message for a malformed row.

    Raises:
        CorpusError: A row is malformed, or there are no rows.
    """
    parse_lines = partial(
        np.loadtxt,
        dtype=[(column.name, column.dtype) for column in columns],
        converters={i: column.converter for i, column in enumerate(columns) if column.converter},
        delimiter=None if delimiter == " " else delimiter,
        quotechar=None if delimiter == " " else '"',
        comments=None,
        ndmin=1,
    )

    def parse_block(first_line_number: int, block: list[str]) -> np.ndarray:
        with suppress(ValueError):
            return parse_lines(block)
        try:  # the slow path skips a spreadsheet's empty rows and tracks the line number
            return parse_lines(reader.skip_blank_lines(first_line_number, block))
        except ValueError as error:
            message = f"{reader.line.strip()[:200]!r} cannot be parsed. {remedy}"
            raise reader.create_error(message) from error

    blocks = [
        parse_block(*block)
        for block in reader.iterate_blocks(skipped_line_count)
        if any(reader.skip_blank_lines(*block))
    ]
    if not blocks:
        raise reader.create_error(
            "no rows follow the header. Check that the file is complete.", skipped_line_count
        )
    return np.concatenate(blocks)


def read_named_table(
    reader: LineReader, header: Header, columns: list[Column], remedy: str
) -> np.ndarray:
    """Like `read_table`, with a field for each of `columns` that `header` names, in any order."""
    by_name = {column.name: column for column in columns}
    # Unused columns are parsed too, so that a row with an extra value is detected.
    columns = [by_name.get(name, Column(f" {i}", "U0")) for i, name in enumerate(header.columns)]
    return read_table(reader, header.line_number, header.delimiter, columns, remedy)


def find_nist_header(reader: LineReader) -> Header | None:
    """Return the header of a NIST SRE trial, key or output file, with this package's names."""
    header = reader.find_header({"modelid", "segmentid"}.issubset, DELIMITERS + " ")
    return header and header._replace(columns=[_NIST_COLUMNS.get(c, c) for c in header.columns])


def read_pair_table(
    reader: LineReader,
    header: Header,
    model_encoder: NameEncoder,
    probe_encoder: NameEncoder,
    remedy: str,
) -> np.ndarray:
    """Return the codes of the "model" and "probe" columns, and any "label" and "score".

    A NIST "side" other than a is part of the probe's name: SEGMENT:b.
    """
    side_encoder = NameEncoder()
    encoders = {"model": model_encoder, "probe": probe_encoder, "side": side_encoder}
    columns = [create_name_column(name, encoder) for name, encoder in encoders.items()]
    columns += [create_label_column(), create_score_column(header.delimiter)]
    table = read_named_table(reader, header, columns, remedy)
    for side, code in side_encoder.items():
        if side.lower() != "a":
            names, is_side = list(probe_encoder), table["side"] == code
            probes = table["probe"][is_side].tolist()
            table["probe"][is_side] = [probe_encoder[f"{names[p]}:{side.lower()}"] for p in probes]
    return table
