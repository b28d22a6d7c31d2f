"""Parses times as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

from talkprint.errors import CorpusError

_CLOCK_TIME = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)\s*([ap]m)?")
_SECONDS = re.compile(r"\+?([\d.,]*\d[.,]?(?:e[-+]?\d+)?)\s*(?:s|secs?|seconds?)?")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:(?!\1)[.,]\d*)")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def _normalize_cell(cell: str) -> str:
    """Fold case and full-width digits, and remove spaces that separate thousands."""
    text = unicodedata.normalize("NFKC", cell).lower()
    return re.sub(r"(?<=\d) (?=\d{3}\b)", "", text)


def is_time(cell: str) -> bool:
    """Return whether `cell` has the form of seconds or of a clock time."""
    return bool(
        _CLOCK_TIME.fullmatch(_normalize_cell(cell)) or _SECONDS.fullmatch(_normalize_cell(cell))
    )


def infer_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal mark of a table's times, or None if they mix both marks.

    Numbers such as 1,234 are no evidence. Without evidence, a semicolon `delimiter` implies a
    decimal comma only if no number contains a period.
    """
    marks, has_period = set(), False
    for cell in cells:
        if seconds := _SECONDS.fullmatch(_normalize_cell(cell)):
            has_period |= "." in seconds[1]
            if not _AMBIGUOUS_NUMBER.fullmatch(seconds[1]):
                marks.update(re.findall("[.,]", seconds[1])[-1:])
    if len(marks) > 1:
        return None
    return marks.pop() if marks else "," if delimiter == ";" and not has_period else "."


def parse_time(cell: str, decimal_mark: str | None = ".") -> float:
    """Return the seconds in `12.5`, `12,5`, `12.5 s`, `M:SS.s` or `H:MM:SS.s`.

    Args:
        cell: The text, without surrounding whitespace.
        decimal_mark: The mark that is known to be decimal in `1.234` or `1,234`, if either is.

    Raises:
        CorpusError: `cell` is not a time, or its separator could be a thousands separator.
    """
    if clock_time := _CLOCK_TIME.fullmatch(_normalize_cell(cell)):
        hours, minutes, seconds, meridiem = clock_time.groups()
        if not meridiem or hours:
            hour_count = int(hours or 0)
            if meridiem:  # spreadsheets display 0:00:05 as 12:00:05 AM
                hour_count = hour_count % 12 + 12 * (meridiem == "pm")
            return 3600 * hour_count + 60 * int(minutes) + float(seconds.replace(",", "."))
    elif match := _SECONDS.fullmatch(_normalize_cell(cell)):
        number = match[1]
        if (ambiguous := _AMBIGUOUS_NUMBER.fullmatch(number)) and ambiguous[1] != decimal_mark:
            whole, fraction = number.split(ambiguous[1])
            raise CorpusError(
                f"{cell!r} is ambiguous. Write {whole}{fraction} or {whole}.{fraction}0."
            )
        if grouped := _GROUPED_DIGITS.fullmatch(number):
            number = number.replace(grouped[1], "")
        if len(re.findall("[.,]", number)) <= 1:
            return float(number.replace(",", "."))
    raise CorpusError(f"{cell!r} is not a time. Write seconds (75.5) or H:MM:SS.s (0:01:15.5).")
