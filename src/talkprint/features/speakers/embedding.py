"""The audio analysis: segments and their embeddings, computed as the audio arrives."""

from dataclasses import dataclass, field

import numpy as np

from talkprint.features.speakers.segmentation import (
    SegmentationConfig,
    SlidingSegmentation,
    SpeechSegment,
)
from talkprint.features.speakers.spool import AudioSpool
from talkprint.inference.protocols import Segmenter, SpeakerEmbedder
from talkprint.media import Sound
from talkprint.models.speaker_clustering import (
    ClusteringConfig,
    SegmentStatistics,
    compute_segment_statistics,
    estimate_reliability_scale,
)

EMBEDDING_MARGIN_SECONDS = 0.08
MIN_EMBEDDING_SAMPLES = 8000


@dataclass(frozen=True)
class SpeakerModels:
    """A segmenter and an embedder, each with the settings that suit it."""

    segmenter: Segmenter
    segmentation: SegmentationConfig
    embedder: SpeakerEmbedder
    clustering: ClusteringConfig


@dataclass(frozen=True, eq=False)
class EmbeddedSegments:
    segments: list[SpeechSegment] = field(default_factory=list)
    embeddings: list[np.ndarray] = field(default_factory=list)

    def compute_statistics(self, config: ClusteringConfig) -> tuple[SegmentStatistics, float]:
        """Return the statistics of one or more segments, and the recording's reliability scale."""
        durations, changes, is_overlap = np.array(
            [(each.duration, each.change_probability, each.is_overlap) for each in self.segments]
        ).T
        embeddings = np.array(self.embeddings, np.float32)
        is_continuation = (1 - changes) * (1 - is_overlap) * (1 - np.roll(is_overlap, 1))
        scale = estimate_reliability_scale(embeddings, durations, is_continuation, config)
        scales = scale * np.where(is_overlap, config.overlap_weight, 1)
        return compute_segment_statistics(embeddings, durations, changes, scales, config), scale


class AudioAnalyzer:
    """Embeds each stretch of speech once."""

    def __init__(self, models: SpeakerModels, spool: AudioSpool) -> None:
        self._segmentation = SlidingSegmentation(models.segmenter, spool, models.segmentation)
        self._embedder, self._spool = models.embedder, spool
        self._result = EmbeddedSegments()

    def add(self, block: Sound) -> None:
        self._spool.append(block)
        self._embed_segments(self._segmentation.advance())

    def finish(self) -> EmbeddedSegments:
        self._embed_segments(self._segmentation.advance(is_final=True))
        return self._result

    def _embed_segments(self, segments: list[SpeechSegment]) -> None:
        for segment in segments:
            samples = self._spool.read_samples(
                segment.start - EMBEDDING_MARGIN_SECONDS, segment.end + EMBEDDING_MARGIN_SECONDS
            )
            self._result.segments.append(segment)
            self._result.embeddings.append(embed_segment(self._embedder, samples))


def embed_segment(embedder: SpeakerEmbedder, samples: np.ndarray) -> np.ndarray:
    """Return the float32 embedding (D,) of 16 kHz speech, repeated to `MIN_EMBEDDING_SAMPLES`."""
    repeated = np.resize(samples, max(len(samples), MIN_EMBEDDING_SAMPLES))
    return embedder.embed_audio(repeated).astype(np.float32)
