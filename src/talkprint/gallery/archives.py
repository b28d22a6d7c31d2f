"""The Gallery methods for archives: diarization, search, comparison and enrollment of a speaker."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from talkprint.core.results import Enrolment, Failure
from talkprint.core.text import normalize_name
from talkprint.diarization import (
    AnalysisCache,
    Diarization,
    DiarizationPipeline,
    ProgressCallback,
    RecordingAnalysis,
    SearchHit,
    SpeakerLinker,
    SpeakerTurn,
    find_recordings,
)
from talkprint.errors import ClipError
from talkprint.gallery.batch import list_clips
from talkprint.gallery.comparison import ClipComparison, compare_clips
from talkprint.gallery.loader import GalleryLoader
from talkprint.gallery.options import GalleryOptions, create_pipeline
from talkprint.gallery.speaker_clips import Recording, TurnSource, cut_speaker_clips
from talkprint.inference.networks import ModelSource
from talkprint.media import ClipLike, get_clip_name
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE
from talkprint.storage import GalleryRepository
from talkprint.workers import Workers

type CacheSource = bool | str | os.PathLike[str]
"""A cache directory; True for $TALKPRINT_CACHE or the user's cache directory; False for none."""


class ArchiveMethods(ABC):
    """A base class of `Gallery`."""

    _loader: GalleryLoader
    _repository: GalleryRepository
    _workers: Workers

    @abstractmethod
    def enroll(self, name: str, clips: Iterable[ClipLike], *, force: bool = False) -> Enrolment: ...

    def diarize(
        self,
        clip: ClipLike,
        *,
        speakers: int | None = None,
        video: bool = True,
        cache: CacheSource = True,
        progress: ProgressCallback | None = None,
    ) -> Diarization:
        """Find who speaks when, and name those who are enrolled. The gallery may be empty.

        Args:
            clip: A recording with audio, of up to 12 hours.
            speakers: The number of speakers, if it is known.
            video: Whether to use the faces.
            cache: Where the analysis is kept, so that a later call decodes nothing.
            progress: Receives the processed seconds, and the total if it is known.

        Raises:
            ClipError: The recording cannot be used.
        """
        pipeline, references = self.load_diarization_pipeline(cache)
        return pipeline.diarize_recording(
            clip, references, speaker_count=speakers, video=video, progress=progress
        )

    def diarize_all(
        self,
        clips: ClipLike | Iterable[ClipLike],
        *,
        speakers: int | None = None,
        link: bool = False,
        video: bool = True,
        cache: CacheSource = True,
    ) -> Iterator[Diarization | Failure]:
        """Run `diarize` on all cores, and yield the results in order.

        A directory among `clips` stands for the recordings below it. With `link`, a speaker has
        the same label in every recording.
        """
        pipeline, references = self.load_diarization_pipeline(cache)
        linker = SpeakerLinker(pipeline)

        def name_speakers(analysis: RecordingAnalysis) -> Diarization:
            result = pipeline.name_speakers(analysis, references)
            return linker.link_speakers(analysis, result) if link else result

        analyses = self._analyze_recordings(pipeline, clips, speakers, video)
        return (item if isinstance(item, Failure) else name_speakers(item) for item in analyses)

    def diarize_stream(self, stream: BinaryIO) -> Iterator[SpeakerTurn]:
        """Yield the turns of a pipe's audio as they happen, a long turn in consecutive pieces.

        Raises ClipError if the stream is empty, has no audio or requires seeking.
        """
        pipeline, references = self.load_diarization_pipeline(cache=False)
        return pipeline.diarize_stream(stream, references)

    def search(
        self,
        name: str,
        clips: ClipLike | Iterable[ClipLike],
        *,
        video: bool = True,
        cache: CacheSource = True,
    ) -> Iterator[SearchHit | Failure]:
        """Yield the turns of `name` in each recording that has any. Arguments as `diarize_all`.

        Raises NotEnrolledError, before any recording is read.
        """
        name = normalize_name(name)
        with self._repository.begin_read() as transaction:
            self._loader.require_person(transaction, name)
        pipeline, references = self.load_diarization_pipeline(cache)
        results = (
            item if isinstance(item, Failure) else pipeline.search_speaker(item, name, references)
            for item in self._analyze_recordings(pipeline, clips, None, video)
        )
        return (result for result in results if result is not None)

    def enroll_speaker(
        self,
        name: str,
        recordings: Recording | Sequence[Recording],
        *,
        turns: TurnSource,
        speaker: str,
        force: bool = False,
    ) -> Enrolment:
        """Enroll one speaker of a diarized recording, from up to a minute of their longest turns.

        Args:
            name, force: As for `enroll`.
            recordings: One file, or several if `turns` is an RTTM file that covers them all.
            turns: A result of `diarize`, or an RTTM file.
            speaker: A label in `turns`, such as "speaker_2".

        Raises:
            CorpusError: `turns` is invalid, or lacks a recording or the speaker.
            ClipError: A recording cannot be used, or a turn was refused. Nothing is then stored.
        """
        name = normalize_name(name)
        with self._repository.begin_read() as transaction:
            pipeline = self._loader.get_state(transaction).pipeline
        clips = cut_speaker_clips(pipeline, list_clips(recordings), turns, speaker)
        return self.enroll(name, clips, force=force)

    def compare(
        self,
        first: ClipLike,
        second: ClipLike,
        *,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    ) -> ClipComparison:
        """As `talkprint.compare`, with this gallery's models and none of its people."""
        with self._repository.begin_read() as transaction:
            pipeline = self._loader.get_state(transaction).pipeline
        unadapted = RecognitionPipeline(pipeline.system, pipeline.background)
        return compare_clips(unadapted, first, second, false_match_rate)

    def load_diarization_pipeline(
        self, cache: CacheSource = True
    ) -> tuple[DiarizationPipeline, ReferenceSet]:
        """Return the pipeline behind `diarize`, and everyone's references as of now."""
        with self._repository.begin_read() as transaction:
            recognition = self._loader.get_state(transaction).pipeline
            references = self._loader.get_all_references(transaction)
        recognition.system.networks.check_availability()
        return DiarizationPipeline(
            recognition, cache=open_cache(cache) if cache else None
        ), references

    def _analyze_recordings(
        self,
        pipeline: DiarizationPipeline,
        clips: ClipLike | Iterable[ClipLike],
        speaker_count: int | None,
        video: bool,
    ) -> Iterator[RecordingAnalysis | Failure]:
        recordings = expand_directories(list_clips(clips))
        workers = self._workers.configure_for_clips(recordings)
        results = pipeline.analyze_recordings(
            recordings, workers, speaker_count=speaker_count, video=video
        )
        for clip, result in zip(recordings, results, strict=True):
            if isinstance(result, ClipError):
                yield Failure(get_clip_name(clip), str(result), result.causes)
            else:
                yield result


def diarize(
    clip: ClipLike,
    *,
    speakers: int | None = None,
    video: bool = True,
    cache: CacheSource = True,
    progress: ProgressCallback | None = None,
    models: ModelSource = None,
) -> Diarization:
    """As `Gallery.diarize`, with no gallery and so no names. `models` is as for `Gallery`."""
    recognition = create_pipeline(GalleryOptions(models=models))
    pipeline = DiarizationPipeline(recognition, cache=open_cache(cache) if cache else None)
    return pipeline.diarize_recording(clip, speaker_count=speakers, video=video, progress=progress)


def open_cache(source: CacheSource) -> AnalysisCache:
    return AnalysisCache(None if isinstance(source, bool) else Path(source) / "analyses")


def expand_directories[Item: ClipLike](clips: Iterable[Item]) -> list[Item | Path]:
    """Replace each directory with the recordings below it."""
    expanded: list[Item | Path] = []
    for clip in clips:
        if isinstance(clip, str | os.PathLike) and Path(clip).is_dir():
            expanded += find_recordings([clip])
        else:
            expanded.append(clip)
    return expanded
