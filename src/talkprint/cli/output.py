"""Tables and JSON on stdout; messages, logs and progress on stderr."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

DECISION_STYLES = {
    "match": "green",
    "accept": "green",
    "same": "green",
    "unsure": "yellow",
    "different": "red",
    "unknown": "red",
    "reject": "red",
    "error": "red",
}
UNWRAPPED_WIDTH = 10_000  # columns, so that each table row is one line in a pipe
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def sanitize_text(text: object) -> str:
    """Replace control characters (except newline) and surrogates, which file names can contain."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", str(text))


def configure_logging(level: int) -> None:
    """Send talkprint's log records of `level` and above to stderr. Never raises the level."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logger = logging.getLogger("talkprint")
    logger.setLevel(min(level, logger.getEffectiveLevel()))


def print_message(message: str) -> None:
    print(sanitize_text(message), file=sys.stderr)


def print_error(message: str) -> None:
    print_message(f"talkprint: {message}")


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose headers and cells are literal text, never Rich markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(sanitize_text(header)), overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        cells = (Text(sanitize_text(cell), DECISION_STYLES.get(str(cell), "")) for cell in row)
        table.add_row(*cells)
    Console(width=None if sys.stdout.isatty() else UNWRAPPED_WIDTH).print(table)


def track_progress(results: Iterable[Any], count: int, label: str) -> Iterator[Any]:
    """Yield `results`, with a progress bar if `count` is 2 or more and stderr is a terminal."""
    if count < 2 or not sys.stderr.isatty():
        yield from results
        return
    with _create_progress() as progress:
        yield from progress.track(results, count, description=label)


@contextmanager
def track_seconds(label: str) -> Iterator[Callable[[float, float | None], None] | None]:
    """Yield a callback of (processed, total) that draws a bar, or None unless on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with _create_progress() as progress:
        task = progress.add_task(label, total=None)
        yield lambda processed, total: progress.update(task, completed=processed, total=total)


def _create_progress() -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
