"""Line-oriented reading of UTF-8 files, with line numbers in errors."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from talkprint.errors import CorpusError
from talkprint.media import get_clip_name

type PathLike = str | os.PathLike[str]

DELIMITERS = ",;\t|"
_BLANK_CHARACTERS = DELIMITERS + ' "\r\n\xa0\x1a'
_MAX_HEADER_SEARCH_LINES = 30
_BLOCK_CHARACTERS = 1 << 18


class Header(NamedTuple):
    line_number: int
    delimiter: str
    columns: list[str]


class LineReader:
    """A single pass over a text file.

    Attributes:
        line_number: The 1-based number of the last non-blank line that was yielded.
        line: That line's text.
        leading_lines: (line number, text) of the first non-blank lines.
    """

    def __init__(self, path: PathLike, file: TextIO) -> None:
        self.path, self.line_number, self.line = path, 0, ""
        self._file, self._first_block = file, file.readlines(_BLOCK_CHARACTERS)
        lines = islice(self.skip_blank_lines(1, self._first_block), _MAX_HEADER_SEARCH_LINES)
        self.leading_lines = [(self.line_number, line) for line in lines]
        if not self.leading_lines:
            raise CorpusError(f"{path}: the file is empty. Check that it was saved.")

    def iterate_blocks(self, skipped_line_count: int) -> Iterator[tuple[int, list[str]]]:
        """Yield (number of the first line, lines) for the rest of the file, block by block."""
        first_line_number, block = skipped_line_count + 1, self._first_block[skipped_line_count:]
        while block or (block := self._file.readlines(_BLOCK_CHARACTERS)):
            yield first_line_number, block
            first_line_number, block = first_line_number + len(block), []

    def skip_blank_lines(self, first_line_number: int, block: list[str]) -> Iterator[str]:
        """Yield the lines of `block` that contain more than delimiters and whitespace."""
        for line_number, line in enumerate(block, first_line_number):
            if line.strip(_BLANK_CHARACTERS):
                self.line_number, self.line = line_number, line
                yield line

    def iterate_lines(self, skipped_line_count: int = 0) -> Iterator[str]:
        """Yield the non-blank lines after the first `skipped_line_count` lines."""
        for first_line_number, block in self.iterate_blocks(skipped_line_count):
            yield from self.skip_blank_lines(first_line_number, block)

    def find_header(
        self, is_header: Callable[[list[str]], bool], delimiters: str = DELIMITERS
    ) -> Header | None:
        """Return the leading row whose column names satisfy `is_header`. Titles may precede it.

        Raises:
            CorpusError: The header has a duplicate column name.
        """
        candidates = [
            Header(line_number, delimiter, columns)
            for line_number, line in self.leading_lines
            for delimiter in delimiters
            if is_header(columns := parse_column_names(line, delimiter))
        ]
        # A title can parse as a one-column header, so prefer the candidate with most columns.
        header = max(candidates, key=lambda candidate: len(candidate.columns), default=None)
        if header:
            for name in filter(None, header.columns):
                if header.columns.count(name) > 1:
                    raise self.create_error(
                        f"two columns are named {name!r}. Keep one.", header.line_number
                    )
        return header

    def create_error(self, message: str, line_number: int | None = None) -> CorpusError:
        """Return an error that names the file and `line_number`, by default the current line."""
        return CorpusError(f"{self.path}, line {line_number or self.line_number}: {message}")


def parse_column_names(line: str, delimiter: str) -> list[str]:
    """Return the cells in lowercase, with underscores for spaces. " " splits on any whitespace."""
    if delimiter == " ":
        return line.lower().split()
    cells = next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True))
    return ["_".join(cell.lower().split()) for cell in cells]


@contextmanager
def open_lines(path: PathLike) -> Iterator[LineReader]:
    """Open a UTF-8 text file.

    Raises:
        CorpusError: The file is unreadable, empty or not UTF-8.
    """
    with _translate_errors(path), Path(path).open(encoding="utf-8-sig") as file:
        yield LineReader(path, file)


def read_text(source: PathLike | BinaryIO) -> str:
    """Return the text of a UTF-8 file, which may be empty, with universal newlines.

    Raises:
        CorpusError: The file is unreadable or not UTF-8.
    """
    with _translate_errors(get_clip_name(source)):
        content = (
            Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source.read()
        )
        return io.StringIO(content.decode("utf-8-sig"), newline=None).read()


@contextmanager
def _translate_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise CorpusError(
            f"{path}: the file is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from error
    except (OSError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CorpusError(f"{path}: the file cannot be read ({cause}). Check the path.") from error
