"""Audio-visual speaker recognition and diarization.

Public names and submodules are imported on first access, so that `talkprint --help` does not load
NumPy or the codecs.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from talkprint.errors import (
    ClipError,
    CorpusError,
    GalleryError,
    ModelError,
    NotEnrolledError,
    TalkprintError,
)

if TYPE_CHECKING:
    from talkprint.core.results import (
        Enrolment,
        Failure,
        Identification,
        Inspection,
        Person,
        Verification,
    )
    from talkprint.corpus import Entry, read_corpus
    from talkprint.diarization import Diarization, SearchHit, Speaker, SpeakerTurn
    from talkprint.gallery import Gallery
    from talkprint.gallery.archives import diarize
    from talkprint.gallery.comparison import ClipComparison, compare
    from talkprint.gallery.embedding import Embeddings, embed, embed_all
    from talkprint.media import Clip, Excerpt
    from talkprint.pad import random_prompt

    __version__: str

__all__ = [
    "Clip",
    "ClipComparison",
    "ClipError",
    "CorpusError",
    "Diarization",
    "Embeddings",
    "Enrolment",
    "Entry",
    "Excerpt",
    "Failure",
    "Gallery",
    "GalleryError",
    "Identification",
    "Inspection",
    "ModelError",
    "NotEnrolledError",
    "Person",
    "SearchHit",
    "Speaker",
    "SpeakerTurn",
    "TalkprintError",
    "Verification",
    "compare",
    "diarize",
    "embed",
    "embed_all",
    "random_prompt",
    "read_corpus",
]

_LAZY_EXPORTS = {
    "talkprint.pad": ("random_prompt",),
    "talkprint.corpus": ("Entry", "read_corpus"),
    "talkprint.core.results": (
        "Enrolment",
        "Failure",
        "Identification",
        "Inspection",
        "Person",
        "Verification",
    ),
    "talkprint.diarization": ("Diarization", "SearchHit", "Speaker", "SpeakerTurn"),
    "talkprint.gallery": ("Gallery",),
    "talkprint.gallery.archives": ("diarize",),
    "talkprint.gallery.comparison": ("ClipComparison", "compare"),
    "talkprint.gallery.embedding": ("Embeddings", "embed", "embed_all"),
    "talkprint.media": ("Clip", "Excerpt"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    for module_name, names in _LAZY_EXPORTS.items():
        if name in names:
            return getattr(import_module(module_name), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
