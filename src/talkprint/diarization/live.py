"""Online diarization in constant memory.

Each second, the segmenter labels the newest audio and the recent segments are clustered again.
The clusters are matched with the known speakers, so labels are stable and a turn is never revised.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from talkprint.diarization.config import DiarizationConfig
from talkprint.diarization.types import SpeakerTurn, format_label
from talkprint.features.speakers.embedding import EmbeddedSegments, SpeakerModels, embed_segment
from talkprint.features.speakers.segmentation import (
    FRAME_SAMPLES,
    FRAME_SECONDS,
    WINDOW_FRAMES,
    SpeechSegment,
    Window,
    convert_to_frames,
    cut_segments,
    segment_windows,
)
from talkprint.media import SAMPLE_RATE, Sound
from talkprint.models.speaker_clustering import (
    cluster_segments,
    compute_standard_errors,
    encode_one_hot,
)

STEP_FRAMES, LOOKAHEAD_FRAMES = 58, 20  # together 1.3 s, the latency before computation
CONTEXT_SECONDS = 0.2  # added to each side of a segment, where the speaker continues
HISTORY_LENGTH = 120  # segments
MAX_SPEAKER_COUNT = 64  # past it, the speaker who has been silent longest is forgotten
FIRST_NAMING_SECONDS, MAX_NAMING_INTERVAL_SECONDS = 2.0, 16.0

type NameResolver = Callable[[np.ndarray], str | None]


@dataclass(eq=False)
class _LiveSpeaker:
    label: str
    mean: np.ndarray
    precision: float
    name: str | None = None
    audio: np.ndarray = field(default_factory=lambda: np.empty(0, np.float16))
    seconds: float = 0.0
    next_naming_seconds: float = FIRST_NAMING_SECONDS


class LiveDiarizer:
    """resolve_name: returns the enrolled person who speaks in 16 kHz samples, or None."""

    def __init__(
        self, models: SpeakerModels, config: DiarizationConfig, resolve_name: NameResolver
    ) -> None:
        self._models, self._config, self._resolve_name = models, config, resolve_name
        self._samples, self._first_frame, self._next_frame = np.empty(0, np.float32), 0, 0
        self._history: deque[tuple[SpeechSegment, np.ndarray]] = deque(maxlen=HISTORY_LENGTH)
        self._speakers: list[_LiveSpeaker] = []  # the most recent last
        self._label_count, self._last_end = 0, -np.inf

    def diarize_blocks(self, blocks: Iterable[Sound]) -> Iterator[SpeakerTurn]:
        """Yield turns of about 1 s from gap-free `blocks`. Times count from the first sample."""
        for block in blocks:
            self._samples = np.concatenate([self._samples, block.samples])
            while self._count_pending_frames() >= STEP_FRAMES + LOOKAHEAD_FRAMES:
                yield from self._process_frames(STEP_FRAMES)
        if (frame_count := self._count_pending_frames() - 2) > 0:
            yield from self._process_frames(frame_count)

    def _count_pending_frames(self) -> int:
        return self._first_frame + len(self._samples) // FRAME_SAMPLES - self._next_frame

    def _process_frames(self, frame_count: int) -> Iterator[SpeakerTurn]:
        start_frame, self._next_frame = self._next_frame, self._next_frame + frame_count
        window_end = self._next_frame + LOOKAHEAD_FRAMES
        first_frame = max(window_end - WINDOW_FRAMES, 0)
        self._samples = self._samples[(first_frame - self._first_frame) * FRAME_SAMPLES :]
        self._first_frame = first_frame
        samples = self._samples[: (window_end - first_frame) * FRAME_SAMPLES]
        window = Window(first_frame, segment_windows(self._models.segmenter, [samples])[0])
        previous = convert_to_frames(self._history[-1][0]) if self._history else (0, 0)
        for segment in cut_segments(
            [window], start_frame, self._next_frame, self._models.segmentation, previous
        ):
            start, end = (
                round((time - first_frame * FRAME_SECONDS) * SAMPLE_RATE)
                for time in (segment.start, segment.end)
            )
            context = round(CONTEXT_SECONDS * SAMPLE_RATE)
            before = round(context * (1 - segment.change_probability))
            excerpt = samples[max(start - before, 0) : end + context // 2]
            self._history.append((segment, embed_segment(self._models.embedder, excerpt)))
            yield from self._label_segment(segment, samples[start:end])

    def _label_segment(self, segment: SpeechSegment, samples: np.ndarray) -> Iterator[SpeakerTurn]:
        speaker, reliability = self._match_speaker()
        others = [other for other in self._speakers if other is not speaker]
        self._speakers = [*others, speaker][-MAX_SPEAKER_COUNT:]
        is_continuous = segment.start - self._last_end < self._config.max_pause_seconds
        start, self._last_end = self._last_end if is_continuous else segment.start, segment.end
        turn = SpeakerTurn(round(start, 3), round(segment.end, 3), speaker.label, speaker.name)
        yield turn
        if not segment.is_overlap:
            self._update_name(speaker, samples)  # after the turn, which it must not delay
        elif others and reliability >= self._config.min_overlap_reliability:
            yield replace(turn, speaker=others[-1].label, name=others[-1].name)

    def _match_speaker(self) -> tuple[_LiveSpeaker, float]:
        """Return the newest segment's speaker, and the reliability scale of the history."""
        config = replace(self._models.clustering, min_speaker_seconds=0.7)
        segments, embeddings = map(list, zip(*self._history, strict=True))
        statistics, reliability = EmbeddedSegments(segments, embeddings).compute_statistics(config)
        labels = cluster_segments(statistics, config)
        members, cluster = encode_one_hot(labels).T, labels[-1]
        precisions = members @ statistics.precisions
        means = members @ statistics.first_order / precisions[:, None]
        if self._speakers:
            similarities = means @ np.array([speaker.mean for speaker in self._speakers]).T
            errors = compute_standard_errors(
                precisions[cluster], np.array([speaker.precision for speaker in self._speakers])
            )
            scores = similarities[cluster] + config.similarity_deviation * errors
            is_match = (scores > config.merge_threshold) & (similarities.argmax(axis=0) == cluster)
            if is_match.any():
                speaker = self._speakers[
                    np.where(is_match, similarities[cluster], -np.inf).argmax()
                ]
                if precisions[cluster] >= min(speaker.precision, 10):
                    speaker.mean, speaker.precision = means[cluster], precisions[cluster]
                return speaker, reliability
        self._label_count += 1
        label = format_label(self._label_count - 1)
        return _LiveSpeaker(label, means[cluster], precisions[cluster]), reliability

    def _update_name(self, speaker: _LiveSpeaker, samples: np.ndarray) -> None:
        """Keep the speaker's latest speech, and identify it at growing intervals."""
        max_samples = round(self._config.excerpt_seconds * SAMPLE_RATE)
        speaker.audio = np.concatenate([speaker.audio, samples], dtype=np.float16)[-max_samples:]
        speaker.seconds += len(samples) / SAMPLE_RATE
        if speaker.seconds >= speaker.next_naming_seconds:
            speaker.name = self._resolve_name(speaker.audio)
            speaker.next_naming_seconds += min(speaker.seconds / 2, MAX_NAMING_INTERVAL_SECONDS)
