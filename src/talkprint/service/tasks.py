"""Functions that run in the worker processes."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from talkprint import (
    ClipComparison,
    Embeddings,
    Enrolment,
    Gallery,
    Identification,
    TalkprintError,
    Verification,
)
from talkprint.core.serialization import serialize_failures, serialize_quality
from talkprint.corpus.entry import create_excerpt
from talkprint.features import extract_features
from talkprint.gallery.embedding import compute_embeddings
from talkprint.recognition.feedback import build_quality_feedback
from talkprint.service.uploads import Upload
from talkprint.synthetic import SyntheticSpeaker
from talkprint.workers import Workers

MAX_CONTOUR_FRAMES = 900  # 30 s at 30 frames per second


@cache
def open_gallery(path: Path, models: Path | None) -> Gallery:
    return Gallery(path, models=models, workers=Workers(1))


def preload_models(gallery: Gallery) -> None:
    """Load the models and the JIT-compiled code before the first request."""
    with suppress(TalkprintError):
        gallery.inspect(SyntheticSpeaker(0).synthesize_clip("one two", 0), text="one two")


def enroll_uploads(
    gallery: Gallery,
    name: str,
    uploads: list[Upload],
    start: float | None,
    end: float | None,
    **options: Any,
) -> Enrolment:
    clips: list[Any] = [upload.open() for upload in uploads]
    if start is not None or end is not None:
        clips = [create_excerpt(file, start or 0.0, end) for file in clips]
    return gallery.enroll(name, clips, **options)


def enroll_speaker(
    gallery: Gallery, name: str, uploads: list[Upload], rttm: Upload, **options: Any
) -> Enrolment:
    recordings = [upload.open() for upload in uploads]
    return gallery.enroll_speaker(name, recordings, turns=rttm.open(), **options)


def compare_uploads(gallery: Gallery, uploads: list[Upload], **options: Any) -> ClipComparison:
    return gallery.compare(*(upload.open() for upload in uploads), **options)


def embed_upload(gallery: Gallery, upload: Upload) -> Embeddings:
    gallery.system.networks.check_availability()
    return compute_embeddings(gallery.system.networks, upload.open())


def identify_upload(gallery: Gallery, upload: Upload, **options: Any) -> Identification:
    return gallery.identify(upload.open(), **options)


def verify_upload(gallery: Gallery, name: str, upload: Upload, **options: Any) -> Verification:
    return gallery.verify(name, upload.open(), **options)


def inspect_upload(gallery: Gallery, upload: Upload) -> None:
    gallery.inspect(upload.open())


def extract_lip_contours(gallery: Gallery, upload: Upload) -> dict[str, Any]:
    """Return the response body of POST /v1/lips."""
    features = extract_features(upload.open())
    stream = features.streams.get("lip_contour")
    contours = stream[:MAX_CONTOUR_FRAMES] if stream else None
    return {
        "measures": serialize_quality(features.quality),
        "missing": serialize_failures(features.failures),
        "advice": build_quality_feedback(features),
        "times": contours.times.round(3).tolist() if contours else [],
        "contours": contours.values.astype(float).round(1).tolist() if contours else [],
    }
