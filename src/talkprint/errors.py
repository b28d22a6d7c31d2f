"""The exceptions that talkprint raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Iterable


class TalkprintError(Exception):
    """The base class of every error that bad input can cause.

    `causes` holds codes, such as members of `FailureCause`, for programs to match on. It is empty
    where the exception's class says enough.
    """

    def __init__(self, message: str, *, causes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.causes = tuple(causes)


class ClipError(TalkprintError):
    """A clip cannot be used."""


class CorpusError(TalkprintError):
    """A corpus, manifest, trial list or score file cannot be read."""


class GalleryError(TalkprintError):
    """A gallery cannot be opened or changed as requested."""


class NotEnrolledError(GalleryError):
    """The gallery has no person of that name."""


class ModelError(TalkprintError):
    """A model cannot be trained, loaded or run."""
