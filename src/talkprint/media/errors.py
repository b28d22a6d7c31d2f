"""The error for a clip that cannot be read, with a machine-readable cause."""

from enum import StrEnum, auto

from talkprint.errors import ClipError


class MediaErrorCause(StrEnum):
    NOT_FOUND = auto()
    NOT_A_FILE = auto()
    UNREADABLE = auto()
    EMPTY = auto()
    UNSUPPORTED_FORMAT = auto()
    TRUNCATED = auto()
    UNDECODABLE = auto()
    INVALID_SPAN = auto()
    INVALID_ARRAY = auto()
    INVALID_RATE = auto()
    DURATION_LIMIT = auto()
    FRAME_SIZE_LIMIT = auto()
    CHANNEL_LIMIT = auto()
    PIPE_SIZE_LIMIT = auto()


class MediaError(ClipError):
    """A ClipError whose `cause` tells programs what its message tells people."""

    def __init__(self, message: str, cause: MediaErrorCause | None = None) -> None:
        super().__init__(message)
        self.cause = cause
