"""A disk cache of clips' features under degradation conditions."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from talkprint.core.files import write_atomically
from talkprint.core.serialization import deserialize_quality, serialize_quality
from talkprint.core.tensors import (
    CorruptDataError,
    add_prefix,
    decode_json,
    deserialize_tensors,
    encode_json,
    select_prefix,
    serialize_tensors,
)
from talkprint.core.types import FailureCause, Modality
from talkprint.degradations import Condition
from talkprint.features import (
    FEATURES_VERSION,
    STREAM_MODALITIES,
    ClipFeatures,
    ExtractionConfig,
    Stream,
    combine_modalities,
    extract_features,
)
from talkprint.media import ClipLike, FeatureArrays, compute_digest, get_clip_name

ENTRY_FORMAT_VERSION = 2


@dataclass(frozen=True)
class FeatureCache:
    """Keyed by a clip's content and the settings. Without a `directory`, nothing is stored."""

    directory: Path | None = None
    seed: int = 0
    config: ExtractionConfig = field(default_factory=ExtractionConfig)

    def get_features(self, clip: ClipLike, condition: Condition) -> ClipFeatures:
        """Return the clip's features under `condition`. Raises ClipError.

        Audio and video are cached apart, so that a new noise does not track the lips again.
        """
        if isinstance(clip, FeatureArrays):
            return extract_features(clip)
        get_entry = partial(self._get_entry, clip, compute_digest(clip))
        if self.directory:
            video = get_entry(condition.select_modality(Modality.VIDEO), Modality.VIDEO)
            if (video.quality.face_count or 0) < 2:  # else the audio selects the active speaker
                audio = get_entry(condition.select_modality(Modality.AUDIO), Modality.AUDIO)
                return combine_modalities(audio, video)
        return get_entry(condition, *Modality)

    def _get_entry(
        self, clip: ClipLike, digest: str, condition: Condition, *modalities: Modality
    ) -> ClipFeatures:
        path = self.directory and self.directory / self._build_key(digest, condition, modalities)
        if path:
            with suppress(FileNotFoundError, CorruptDataError):
                return _decode_features(path.read_bytes(), get_clip_name(clip))
        degrade = partial(condition, rng=np.random.default_rng([self.seed, int(digest[:16], 16)]))
        audio, video = Modality.AUDIO in modalities, Modality.VIDEO in modalities
        features = extract_features(clip, degrade, audio=audio, video=video, config=self.config)
        if path:
            write_atomically(path, _encode_features(features))
        return features

    def _build_key(
        self, digest: str, condition: Condition, modalities: tuple[Modality, ...]
    ) -> str:
        networks = {
            Modality.AUDIO: self.config.segmenter,
            Modality.VIDEO: self.config.face_detector,
        }
        settings = (
            ENTRY_FORMAT_VERSION,
            FEATURES_VERSION,
            digest,
            condition.key,
            self.seed if condition.degradations else None,
            sorted(name for name in self.config.streams if STREAM_MODALITIES[name] in modalities),
            [
                (m.value, network.fingerprint if (network := networks[m]) else None)
                for m in modalities
            ],
        )
        return hashlib.sha256(repr(settings).encode()).hexdigest()


def get_cached_features(job: tuple[FeatureCache, ClipLike, Condition]) -> ClipFeatures:
    """`FeatureCache.get_features` as a job for workers."""
    cache, clip, condition = job
    return cache.get_features(clip, condition)


def _encode_features(features: ClipFeatures) -> bytes:
    streams = {n: {"times": s.times, "values": s.values} for n, s in features.streams.items()}
    metadata = [features.duration, serialize_quality(features.quality), features.failures]
    groups = add_prefix("stream", streams) | {"metadata": {"json": encode_json(metadata)}}
    return serialize_tensors(groups)


def _decode_features(data: bytes, clip_name: str) -> ClipFeatures:
    groups = deserialize_tensors(data)
    duration, quality, failures = decode_json(groups["metadata"]["json"])
    streams = select_prefix("stream", groups)
    return ClipFeatures(
        name=clip_name,
        duration=duration,
        streams={name: Stream(s["times"], s["values"]) for name, s in streams.items()},
        quality=deserialize_quality(quality),
        failures={Modality(key): FailureCause(cause) for key, cause in failures.items()},
    )
