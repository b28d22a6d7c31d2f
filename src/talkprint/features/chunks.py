"""Streaming feature extraction: fixed-length chunks with the audio and every face track."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from talkprint.core.types import FailureCause, QualityMeasures, Segment
from talkprint.features.audio.extractor import AudioExtractor
from talkprint.features.config import DEFAULT_CONFIG, ExtractionConfig
from talkprint.features.streams import Stream
from talkprint.features.tracking import MouthTracklet, SceneTracker
from talkprint.features.video.extractor import FaceTrack, extract_face_track, merge_face_tracks
from talkprint.media import SAMPLE_RATE, Sound, VideoFrame

type Events = Iterable[Sound | VideoFrame]

# A chunk is buffered until its tracklets have ended, and the other modality has caught up.
_BUFFER_SECONDS = 30.0


@dataclass(frozen=True, eq=False)
class FeatureChunk:
    """The features of one segment of a recording. All times are those of the recording."""

    segment: Segment
    """It ends with its last frame or sample, so it may be shorter than `chunk_seconds`."""
    audio_blocks: tuple[Sound, ...]
    face_tracks: tuple[FaceTrack, ...]
    """One per face, sorted by track id."""
    has_video: bool
    config: ExtractionConfig

    @property
    def audio_streams(self) -> Mapping[str, Stream]:
        """Computed on first use, with this segment's noise estimate. Empty if it has no speech."""
        return self._audio_features[0]

    @property
    def quality(self) -> QualityMeasures:
        """Of the audio, with the face count. Each face track has its own measures."""
        face_count = len(self.face_tracks) if self.has_video else None
        return replace(self._audio_features[1], face_count=face_count)

    @cached_property
    def _audio_features(self) -> tuple[dict[str, Stream], QualityMeasures, FailureCause | None]:
        return extract_audio_features(self.audio_blocks, self.config)


def extract_chunks(
    events: Events, config: ExtractionConfig = DEFAULT_CONFIG
) -> Iterator[FeatureChunk]:
    """Yield the chunks of a recording in order of time, in constant memory.

    Tracking is continuous, so the face tracks do not depend on `config.chunk_seconds`. A chunk
    without analyzed events is omitted. If a file interleaves its audio and video more than 20 s
    apart, the late events come in additional chunks.

    Args:
        events: The audio blocks, the frames, or both, as `media.read` yields them.
        config: The optional streams, the networks, the chunk length and the subsampling policy.
    """
    scene = SceneTracker(config.face_detector, crop_faces="face_crops" in config.streams)
    buffer = _ChunkBuffer(config)
    for event in events:
        if config.subsampling and not config.subsampling.includes(event.time):
            continue
        if isinstance(event, Sound):
            buffer.add_audio(event)
        else:
            buffer.add_frame_time(event.time)
            buffer.add_tracklets(scene.add_frame(event))
        yield from buffer.pop_chunks(math.ceil(_BUFFER_SECONDS / config.chunk_seconds) + 1)
    buffer.add_tracklets(scene.finish_tracking())
    yield from buffer.pop_chunks(0)


def merge_chunks(chunks: Iterable[FeatureChunk]) -> FeatureChunk:
    """Return one chunk that spans one or more consecutive `chunks`."""
    parts = list(chunks)
    return FeatureChunk(
        Segment(min(p.segment.start for p in parts), max(p.segment.end for p in parts)),
        tuple(block for part in parts for block in part.audio_blocks),
        merge_face_tracks(track for part in parts for track in part.face_tracks),
        any(part.has_video for part in parts),
        parts[0].config,
    )


def extract_audio_features(
    blocks: Iterable[Sound], config: ExtractionConfig
) -> tuple[dict[str, Stream], QualityMeasures, FailureCause | None]:
    """Return the audio streams of `blocks`, their quality, and the cause if there are none."""
    extractor = AudioExtractor(config)
    for block in blocks:
        extractor.add(block)
    return extractor.finish()


def get_end_time(event: Sound | VideoFrame) -> float:
    """Return the time at which an audio block ends, or a frame's time."""
    return event.time + (len(event.samples) / SAMPLE_RATE if isinstance(event, Sound) else 0)


@dataclass
class _PendingChunk:
    end_time: float = 0.0
    has_video: bool = False
    audio_blocks: list[Sound] = field(default_factory=list)
    face_tracks: list[FaceTrack] = field(default_factory=list)


class _ChunkBuffer:
    """Splits audio blocks and tracklets at chunk boundaries, and collects the parts."""

    def __init__(self, config: ExtractionConfig) -> None:
        self._config = config
        self._pending: defaultdict[int, _PendingChunk] = defaultdict(_PendingChunk)

    def add_audio(self, block: Sound) -> None:
        chunk_samples = round(self._config.chunk_seconds * SAMPLE_RATE)
        first_boundary = -round(block.time * SAMPLE_RATE) % chunk_samples or chunk_samples
        boundaries = range(first_boundary, len(block.samples), chunk_samples)
        for start, stop in pairwise([0, *boundaries, len(block.samples)]):
            time = block.time + start / SAMPLE_RATE
            part = replace(block, time=time, samples=block.samples[start:stop])
            end_time = get_end_time(part)
            self._extend_chunk((time + end_time) / 2, end_time).audio_blocks.append(part)

    def add_frame_time(self, time: float) -> None:
        self._extend_chunk(time, time).has_video = True

    def add_tracklets(self, tracklets: list[MouthTracklet]) -> None:
        for tracklet in tracklets:
            track, times = extract_face_track(tracklet), tracklet.times
            _, first_indices = np.unique(self._get_chunk_indices(times), return_index=True)
            for start, end in pairwise([*times[first_indices], np.inf]):
                part = track.crop(start, end)
                chunk = self._extend_chunk(start, part.segment.end)
                chunk.face_tracks.append(part)
                chunk.has_video = True

    def pop_chunks(self, max_pending_count: int) -> Iterator[FeatureChunk]:
        """Remove and yield the earliest chunks until `max_pending_count` remain."""
        while len(self._pending) > max_pending_count:
            index = min(self._pending)
            chunk = self._pending.pop(index)
            yield FeatureChunk(
                Segment(index * self._config.chunk_seconds, chunk.end_time),
                tuple(chunk.audio_blocks),
                merge_face_tracks(chunk.face_tracks),
                chunk.has_video,
                self._config,
            )

    def _get_chunk_indices(self, times: float | np.ndarray) -> np.ndarray:
        return np.maximum(times // self._config.chunk_seconds, 0)

    def _extend_chunk(self, time: float, end_time: float) -> _PendingChunk:
        """Return the chunk that contains `time`, extended to at least `end_time`."""
        chunk = self._pending[int(self._get_chunk_indices(time))]
        chunk.end_time = max(chunk.end_time, end_time)
        return chunk
