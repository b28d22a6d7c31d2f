"""One clip of a corpus."""

from dataclasses import dataclass
from pathlib import Path

from talkprint.media import MAX_DURATION, ClipLike, Excerpt


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A clip and its labels. `id` identifies it in the corpus and in trial lists."""

    clip: ClipLike
    id: str
    speaker: str | None = None
    session: str | None = None
    text: str | None = None


def create_excerpt(
    path: Path, start_seconds: float, end_seconds: float | None, channel: int | None = None
) -> Excerpt:
    """Return an excerpt, which runs to the end of the file if `end_seconds` is None.

    Raises:
        ClipError: The span is empty, negative or longer than the maximum duration of a clip.
    """
    if end_seconds is None:
        end_seconds = start_seconds + MAX_DURATION - 1
    return Excerpt(path, start_seconds, end_seconds, channel)
