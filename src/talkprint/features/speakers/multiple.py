"""Detects substantial speech by more than one person, anywhere in a clip, at a bounded cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from talkprint.features.speakers.embedding import AudioAnalyzer, SpeakerModels
from talkprint.features.speakers.selection import SpeakerConfig, detect_speech
from talkprint.features.speakers.spool import AudioSpool
from talkprint.inference.protocols import Segmenter, SpeakerEmbedder
from talkprint.media import SAMPLE_RATE, Sound
from talkprint.models.speaker_clustering import cluster_segments

EXCERPT_SAMPLES = 5 * SAMPLE_RATE
MAX_EXCERPT_COUNT = 48


@dataclass(frozen=True, kw_only=True)
class MultipleSpeakerConfig:
    models: SpeakerConfig = field(default_factory=SpeakerConfig)
    min_seconds: float = 3.0
    min_share: float = 0.1
    """Other people's speech is substantial from both `min_seconds` and this share of all speech."""
    max_level_drop_db: float = 12.0
    """A voice that is this much quieter than the main one is background."""
    min_snr_db: float = 7.0
    """So is one that is less than this above the quietest tenth of the clip, as babble is."""
    min_reliability: float = 0.5
    """Below this reliability scale, noise makes one voice look like several."""
    screening_threshold: float = 0.8
    """The built-in embedder's merge threshold when a network checks what it finds."""
    builtin_threshold: float = 0.5
    network_threshold: float = 0.55
    """Merge thresholds. They are below diarization's, because a false alarm refuses a clip."""


class MultipleSpeakerDetector:
    """Keeps 2 to 4 minutes of excerpts, spread evenly over all the speech, and diarizes them.

    The built-in models screen the clip first, so one clear speaker costs no network run.
    """

    def __init__(
        self,
        segmenter: Segmenter | None,
        embedder: SpeakerEmbedder | None,
        config: MultipleSpeakerConfig,
    ) -> None:
        self._segmenter, self._embedder, self._config = segmenter, embedder, config
        self._pending = np.empty(0, np.float32)
        self._excerpts: list[np.ndarray] = []
        self._excerpt_count, self._stride = 0, 1

    def observe_events[Event](self, events: Iterable[Event]) -> Iterator[Event]:
        """Yield `events` unchanged, and sample their audio. They must not be subsampled yet."""
        for event in events:
            if isinstance(event, Sound):
                self._add_block(event)
            yield event

    def _add_block(self, block: Sound) -> None:
        self._pending = np.concatenate([self._pending, block.samples])
        while len(self._pending) >= EXCERPT_SAMPLES:
            excerpt, self._pending = np.split(self._pending, [EXCERPT_SAMPLES])
            if self._stride > 1 and not detect_speech(excerpt):
                continue
            if self._excerpt_count % self._stride == 0:
                self._excerpts.append(excerpt)
            self._excerpt_count += 1
            if len(self._excerpts) == MAX_EXCERPT_COUNT:
                self._excerpts, self._stride = self._excerpts[::2], 2 * self._stride

    def measure_other_share(self) -> float:
        """Return the share of the speech that is not the main speaker's; 0 if not substantial."""
        config, samples = self._config, np.concatenate([*self._excerpts, self._pending])
        if len(samples) < 2 * config.min_seconds * SAMPLE_RATE:
            return 0.0
        builtin = config.models.select_models()
        if self._embedder is None:
            return self._measure_share(samples, builtin, config.builtin_threshold)
        if not self._measure_share(samples, builtin, config.screening_threshold, leniency=0.5):
            return 0.0
        models = config.models.select_models(self._segmenter, self._embedder)
        return self._measure_share(samples, models, config.network_threshold)

    def _measure_share(
        self, samples: np.ndarray, models: SpeakerModels, threshold: float, leniency: float = 1.0
    ) -> float:
        """`leniency` multiplies the configured minimums."""
        config = self._config
        with AudioSpool() as spool:
            analyzer = AudioAnalyzer(models, spool)
            analyzer.add(Sound(0, samples))
            embedded = analyzer.finish()
            powers = [spool.read_samples(each.start, each.end).var() for each in embedded.segments]
        if not embedded.segments:
            return 0.0
        statistics, reliability = embedded.compute_statistics(models.clustering)
        labels = cluster_segments(statistics, replace(models.clustering, merge_threshold=threshold))
        seconds = np.bincount(labels, statistics.durations)
        levels = np.bincount(labels, statistics.durations * powers) / seconds
        frames = samples[: len(samples) // 1600 * 1600].reshape(-1, 1600)
        noise_level = np.quantile(frames.var(axis=1), 0.1)
        main_level = levels[seconds >= seconds.max() / 4].max()
        is_foreground = (levels >= main_level / 10 ** (config.max_level_drop_db / 10)) & (
            levels >= noise_level * 10 ** (config.min_snr_db / 10)
        )
        if not (seconds := seconds[is_foreground]).size:
            return 0.0
        other_seconds = seconds.sum() - seconds.max()
        min_seconds = leniency * max(config.min_seconds, config.min_share * seconds.sum())
        if other_seconds < min_seconds or reliability < leniency * config.min_reliability:
            return 0.0
        return float(other_seconds / seconds.sum())
