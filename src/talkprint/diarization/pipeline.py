"""Who speaks when, by name."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import BinaryIO

import numpy as np

from talkprint.diarization.analysis import ANALYSIS_VERSION, analyze_events
from talkprint.diarization.cache import AnalysisCache
from talkprint.diarization.config import MAX_RECORDING_DURATION, DiarizationConfig
from talkprint.diarization.live import LiveDiarizer
from talkprint.diarization.naming import SpeakerIdentifier
from talkprint.diarization.serialization import deserialize_analysis, serialize_analysis
from talkprint.diarization.types import (
    Diarization,
    ProgressCallback,
    RecordingAnalysis,
    SearchHit,
    SpeakerSample,
    SpeakerTurn,
)
from talkprint.errors import ClipError, TalkprintError
from talkprint.features import FEATURES_VERSION
from talkprint.media import (
    SAMPLE_RATE,
    ClipLike,
    Sound,
    VideoFrame,
    compute_digest,
    get_clip_name,
    get_duration,
    read,
    read_stream,
)
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.workers import Workers

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class DiarizationPipeline:
    """Diarizes with the networks of `recognition`, and with built-in models in place of the rest.

    It holds no people, may be shared by threads, and can be sent to workers.
    """

    recognition: RecognitionPipeline
    _: KW_ONLY
    config: DiarizationConfig = field(default_factory=DiarizationConfig)
    cache: AnalysisCache | None = None

    @cached_property
    def identifier(self) -> SpeakerIdentifier:
        return SpeakerIdentifier(self.recognition, self.cache)

    def diarize_recording(
        self,
        clip: ClipLike,
        references: ReferenceSet | None = None,
        *,
        speaker_count: int | None = None,
        video: bool = True,
        progress: ProgressCallback | None = None,
    ) -> Diarization:
        """Run `analyze_recording`, then `name_speakers`."""
        analysis = self.analyze_recording(
            clip, speaker_count=speaker_count, video=video, progress=progress
        )
        return self.name_speakers(analysis, references)

    def analyze_recording(
        self,
        clip: ClipLike,
        *,
        speaker_count: int | None = None,
        video: bool = True,
        progress: ProgressCallback | None = None,
    ) -> RecordingAnalysis:
        """Return the unnamed turns and a sample of each speaker, from the cache if it has them.

        Args:
            clip: A recording with audio, of at most `MAX_RECORDING_DURATION` seconds.
            speaker_count: The number of speakers, if it is known.
            video: Whether to use the faces.
            progress: Called after each block of audio.

        Raises:
            ClipError: The recording is unreadable, too long or has no audio.
            TalkprintError: `speaker_count` is not a positive integer.
        """
        if speaker_count is not None and not (
            isinstance(speaker_count, Integral) and speaker_count >= 1
        ):
            raise TalkprintError(
                f"speaker_count must be an integer of at least 1, got {speaker_count!r}. "
                "Omit it if the number of speakers is unknown."
            )
        networks, name = self.recognition.system.networks, get_clip_name(clip)
        networks.check_availability()
        if self.cache:
            fingerprints = [model.fingerprint for model in networks.by_task.values()]
            settings = ANALYSIS_VERSION, FEATURES_VERSION, fingerprints, self.config
            key = repr((compute_digest(clip), speaker_count, video, settings))
            if groups := self.cache.load_entry(key):
                logger.debug("%s: the analysis is cached", name)
                return deserialize_analysis(groups, name)
        events = read(clip, video=video, max_duration=MAX_RECORDING_DURATION)
        if progress:
            events = _report_progress(events, progress, get_duration(clip))
        analysis = analyze_events(events, name, networks, self.config, speaker_count)
        if self.cache:
            self.cache.store_entry(key, serialize_analysis(analysis))
        return analysis

    def analyze_recordings(
        self,
        clips: Sequence[ClipLike],
        workers: Workers,
        *,
        speaker_count: int | None = None,
        video: bool = True,
    ) -> Iterator[RecordingAnalysis | ClipError]:
        """Yield each clip's analysis in order, or the error of a clip that cannot be used."""
        analyze = partial(self.analyze_recording, speaker_count=speaker_count, video=video)
        return workers.map_with_errors(analyze, clips, "Diarizing")

    def name_speakers(
        self, analysis: RecordingAnalysis, references: ReferenceSet | None
    ) -> Diarization:
        """Name each speaker whom `identify` would match. Several labels may get one name."""
        speakers = {}
        for speaker in analysis.diarization.speakers:
            match = self.identifier.identify_sample(analysis.samples[speaker.speaker], references)
            speakers[speaker.speaker] = replace(speaker, name=match.name, llr=match.llr)
        return analysis.diarization.replace_speakers(speakers)

    def search_speaker(
        self, analysis: RecordingAnalysis, name: str, references: ReferenceSet
    ) -> SearchHit | None:
        """Return the turns to which `name_speakers` gives `name`, or None if there are none."""
        result = self.name_speakers(analysis, references)
        if not (speakers := [speaker for speaker in result.speakers if speaker.name == name]):
            return None
        return SearchHit(
            clip=result.clip,
            llr=max(speaker.llr or 0.0 for speaker in speakers),
            seconds=round(sum(speaker.seconds for speaker in speakers), 3),
            turns=tuple(turn for turn in result.turns if turn.name == name),
        )

    def diarize_stream(
        self, stream: BinaryIO, references: ReferenceSet | None = None
    ) -> Iterator[SpeakerTurn]:
        """Yield the turns of a pipe's audio within 2 s, a long turn in consecutive pieces.

        Raises ClipError if the stream is empty, has no audio or needs seeking.
        """
        networks, identifier = self.recognition.system.networks, SpeakerIdentifier(self.recognition)
        networks.check_availability()

        def resolve_name(audio: np.ndarray) -> str | None:
            return identifier.identify_sample(SpeakerSample(audio), references).name

        models = self.config.audio.select_models(networks.segmenter, networks.speaker_embedder)
        return LiveDiarizer(models, self.config, resolve_name).diarize_blocks(read_stream(stream))


def _report_progress(
    events: Iterator[Sound | VideoFrame], progress: ProgressCallback, duration: float | None
) -> Iterator[Sound | VideoFrame]:
    for event in events:
        yield event
        if isinstance(event, Sound):
            seconds = event.time + len(event.samples) / SAMPLE_RATE
            progress(min(seconds, duration or seconds), duration)
