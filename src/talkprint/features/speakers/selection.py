"""Selects the segmenter and the embedder: a network if one is installed, else the built-in."""

from dataclasses import dataclass, field

import numpy as np

from talkprint.features.audio.extractor import AudioExtractor
from talkprint.features.config import ExtractionConfig
from talkprint.features.speakers.embedding import SpeakerModels
from talkprint.features.speakers.segmentation import (
    FRAME_OFFSET_SECONDS,
    FRAME_SECONDS,
    WINDOW_FRAMES,
    SegmentationConfig,
)
from talkprint.features.streams import Stream
from talkprint.inference.protocols import Segmenter, SpeakerEmbedder
from talkprint.inference.xvector import XVectorEmbedder
from talkprint.media import Sound
from talkprint.models.speaker_clustering import ClusteringConfig

VAD_SEGMENTATION = SegmentationConfig(step_seconds=9.5)  # the VAD gains nothing from overlap


@dataclass(frozen=True, kw_only=True)
class SpeakerConfig:
    segmentation: SegmentationConfig = field(default_factory=SegmentationConfig)
    clustering: ClusteringConfig = field(default_factory=ClusteringConfig)
    builtin_segmentation: SegmentationConfig = VAD_SEGMENTATION

    def select_models(
        self, segmenter: Segmenter | None = None, embedder: SpeakerEmbedder | None = None
    ) -> SpeakerModels:
        """Return the models, with the built-in one in place of each that is None."""
        return SpeakerModels(
            segmenter or VadSegmenter(),
            self.segmentation if segmenter else self.builtin_segmentation,
            embedder or XVectorEmbedder(),
            self.clustering,
        )


class VadSegmenter:
    """Implements `Segmenter` with the built-in VAD. It detects neither overlap nor changes."""

    fingerprint = "vad"

    def segment_windows(self, windows: np.ndarray) -> np.ndarray:
        """Return log-probabilities (N, T, 7) for 16 kHz mono windows (N, samples)."""
        times = FRAME_OFFSET_SECONDS + (np.arange(WINDOW_FRAMES) + 0.5) * FRAME_SECONDS
        classes = np.zeros((len(windows), WINDOW_FRAMES, 1), int)
        for index, samples in enumerate(windows):
            if speech := detect_speech(np.trim_zeros(samples, "b")):
                classes[index, :, 0] = speech.sample_at(times) & (times <= speech.times[-1])
        return np.where(classes == np.arange(7), 0, -30.0)


def detect_speech(samples: np.ndarray) -> Stream | None:
    """Return the built-in VAD's mask of 16 kHz `samples`, or None if they hold no speech."""
    extractor = AudioExtractor(ExtractionConfig(streams=frozenset()))
    extractor.add(Sound(0, samples))
    return extractor.finish()[0].get("speech")
