"""Compares diarized speakers with enrolled people, through the recognition pipeline."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import serialize_tensors
from talkprint.diarization.cache import AnalysisCache
from talkprint.diarization.serialization import deserialize_features, serialize_features
from talkprint.diarization.types import SpeakerSample
from talkprint.errors import ClipError
from talkprint.features import FEATURES_VERSION, ClipFeatures, extract_features
from talkprint.features.streams import Stream
from talkprint.media import SAMPLE_RATE, Clip
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE
from talkprint.recognition.decision import decide_identification, rank_candidates


class Match(NamedTuple):
    name: str | None = None
    """None unless `identify` would return a match."""
    llr: float | None = None
    """Of the best candidate."""


@dataclass(frozen=True, eq=False)
class SpeakerIdentifier:
    """A speaker's voice and face are one probe, so either can name all of their turns."""

    recognition: RecognitionPipeline
    cache: AnalysisCache | None = None

    def identify_sample(self, sample: SpeakerSample, references: ReferenceSet | None) -> Match:
        if references is None or not references.names:
            return Match()
        if not (features := self._load_features(sample)):
            return Match()
        scores = self.recognition.score_features(features, references)
        decision = decide_identification(
            scores,
            len(references.names),
            DEFAULT_FALSE_MATCH_RATE,
            self.recognition.system.decision,
        )
        best = rank_candidates(scores)[0]
        name = references.names[best] if decision.outcome == "match" else None
        return Match(name, float(scores.llr[best]))

    def extract_features(
        self, sample: SpeakerSample, *, enrolling: bool
    ) -> dict[str, ExpertFeatures]:
        """Return the features by expert name, or none if every expert abstains."""
        try:
            features = self._extract_streams(sample)
            return self.recognition.extract_expert_features(features, enrolling=enrolling)
        except ClipError:
            return {}

    def _extract_streams(self, sample: SpeakerSample) -> ClipFeatures:
        clip = Clip(audio=sample.audio.astype(np.float32), sample_rate=SAMPLE_RATE)
        features = extract_features(clip, config=self.recognition.system.extraction)
        if not len(sample.face_crops):
            return features
        crops = Stream(np.arange(len(sample.face_crops), dtype=float), sample.face_crops)
        return replace(features, streams={**features.streams, "face_crops": crops})

    def _load_features(self, sample: SpeakerSample) -> Mapping[str, ExpertFeatures]:
        """With a cache, a second search runs no network."""
        if self.cache is None:
            return self.extract_features(sample, enrolling=False)
        digest = hashlib.sha256(sample.audio.tobytes() + sample.face_crops.tobytes()).hexdigest()
        key = f"{self._system_key} {digest}"
        if (groups := self.cache.load_entry(key)) is not None:
            return deserialize_features(groups)
        features = self.extract_features(sample, enrolling=False)
        self.cache.store_entry(key, serialize_features(features))
        return features

    @cached_property
    def _system_key(self) -> str:
        system, background = self.recognition.system, self.recognition.background
        digest = hashlib.sha256(serialize_tensors(background.experts)).hexdigest()
        fingerprints = [model.fingerprint for model in system.networks.by_task.values()]
        return repr((FEATURES_VERSION, system.name, system.version, fingerprints, digest))
