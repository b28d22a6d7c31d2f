"""Extracts and spools the features of an enrollment, before its transaction begins."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO

from talkprint.core.results import Failure
from talkprint.core.templates import EnrollmentFeatures
from talkprint.core.text import normalize_name
from talkprint.core.types import Modality
from talkprint.corpus import Entry
from talkprint.errors import ClipError, GalleryError
from talkprint.features import ClipFeatures
from talkprint.features.photographs import extract_photograph_features
from talkprint.gallery.batch import get_clip_key
from talkprint.media import ClipLike, compute_digest, get_clip_name, is_image
from talkprint.recognition import RecognitionPipeline
from talkprint.storage import StoredClip
from talkprint.storage.encoding import decode_enrollment_features, encode_enrollment_features
from talkprint.workers import Workers

MAX_MEMORY_BYTES = 64 << 20  # further features are spooled to a private, unnamed temporary file


@dataclass(frozen=True)
class StagedClip:
    name: str
    stored: StoredClip
    has_text: bool
    other_speaker_share: float | None = None


@dataclass(frozen=True)
class _SpooledClip:
    clip: StagedClip
    """Without its features, which are `size` bytes at `offset`."""
    offset: int
    size: int


@dataclass(frozen=True)
class StagedEnrollment:
    _spool: IO[bytes]
    _clips: dict[str, list[_SpooledClip]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The people who have at least one usable clip."""
        return list(self._clips)

    def load_clips(self, name: str) -> list[StagedClip]:
        clips = []
        for spooled in self._clips.get(name, []):
            self._spool.seek(spooled.offset)
            features = decode_enrollment_features(self._spool.read(spooled.size))
            clips.append(_replace_features(spooled.clip, features))
        return clips


@contextmanager
def stage_enrollment(
    pipeline: RecognitionPipeline, entries: Sequence[Entry], workers: Workers
) -> Iterator[StagedEnrollment]:
    """Extract every entry's features. A clip that is listed twice is read once."""
    jobs = {(get_clip_key(e.clip), e.text): (pipeline, e.clip, e.text) for e in entries}
    workers = workers.configure_for_clips([clip for _, clip, _ in jobs.values()])
    with tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES) as spool:
        extracted = workers.map_with_errors(_extract_clip, list(jobs.values()), "Enrolling")
        results = {
            key: result if isinstance(result, ClipError) else _spool_clip(result, spool)
            for key, result in zip(jobs, extracted, strict=True)
        }
        clips: dict[str, list[_SpooledClip]] = {}
        failures = []
        for entry in entries:
            clip_name = get_clip_name(entry.clip)
            if isinstance(result := results[get_clip_key(entry.clip), entry.text], ClipError):
                failures.append(Failure(clip_name, str(result), result.causes))
                continue
            try:
                clips.setdefault(normalize_name(entry.speaker), []).append(result)
            except GalleryError as error:
                failures.append(Failure(clip_name, f"{clip_name}: {error}"))
        yield StagedEnrollment(spool, clips, failures)


def extract_recording_or_photograph(
    pipeline: RecognitionPipeline, clip: ClipLike, text: str | None = None
) -> ClipFeatures:
    """As `pipeline.extract_clip`, which refuses a photograph so that none can be a probe."""
    if not is_image(clip):
        return pipeline.extract_clip(clip, text)
    pipeline.system.networks.check_availability()
    return extract_photograph_features(clip, pipeline.system.extraction)


def _extract_clip(job: tuple[RecognitionPipeline, ClipLike, str | None]) -> StagedClip:
    pipeline, clip, text = job
    clip_features = extract_recording_or_photograph(pipeline, clip, text)
    features = pipeline.extract_enrollment(clip_features)
    primary = (features.experts.get(pipeline.system.get_primary_expert_name(m)) for m in Modality)
    speech_seconds, lip_seconds = (expert.duration if expert else 0.0 for expert in primary)
    stored = StoredClip(compute_digest(clip), speech_seconds, lip_seconds, features)
    share = clip_features.quality.other_speaker_share
    return StagedClip(clip_features.name, stored, bool(clip_features.words), share)


def _spool_clip(clip: StagedClip, spool: IO[bytes]) -> _SpooledClip:
    offset = spool.seek(0, io.SEEK_END)
    size = spool.write(encode_enrollment_features(clip.stored.features))
    return _SpooledClip(_replace_features(clip, EnrollmentFeatures({})), offset, size)


def _replace_features(clip: StagedClip, features: EnrollmentFeatures) -> StagedClip:
    return replace(clip, stored=replace(clip.stored, features=features))
