"""The interface of an expert."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors
from talkprint.core.types import Modality
from talkprint.features import STREAM_MODALITIES, ClipFeatures

COMPACT_TEMPLATE_DIMENSION = 512
MIN_FAILURE_RATE = 0.01
"""The fraction of genuine trials in which an expert fails for a cause that no measure shows."""


@dataclass(frozen=True)
class BackgroundSpeaker:
    """One speaker's training clips."""

    clips: Sequence[ClipFeatures]
    degraded_clips: Sequence[ClipFeatures]
    """The same clips with reverberation, noise and degraded video."""


class Expert(ABC):
    """An expert holds settings only. Its parameters are passed in as `state`.

    `state` is the result of `train_background`, updated with that of `fit_adaptation`. Only
    `train_background` and `extract_features` see a clip's streams. A gallery stores the
    ExpertFeatures, so it can adapt again without the recordings.
    """

    model_name: str
    """The key of its parameters in a background model. Other settings need another name."""
    streams: tuple[str, ...]
    """The feature streams that it requires."""
    mismatch_measures: ClassVar[slice] = slice(0)
    """The quality measures whose difference between probe and reference also matters."""
    is_text_dependent: ClassVar[bool] = False
    """Whether it compares particular words, and so cannot compare arbitrary clips."""

    @property
    def modalities(self) -> frozenset[Modality]:
        return frozenset(STREAM_MODALITIES[name] for name in self.streams)

    def accepts_features(self, features: ClipFeatures) -> bool:
        """Return whether the clip has what this expert needs. If not, the expert abstains."""
        return all(len(features.streams.get(name, ())) > 1 for name in self.streams)

    @abstractmethod
    def train_background(self, speakers: Sequence[BackgroundSpeaker]) -> Tensors:
        """Return the expert's background parameters, which must not be empty."""

    @abstractmethod
    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        """Summarize a clip that `accepts_features`, using only background parameters."""

    def extract_augmented_features(
        self, state: Tensors, features: ClipFeatures
    ) -> dict[float, ExpertFeatures]:
        """Summarize the clip with noise added, by SNR in dB, for a fusion that trains on that."""
        return {}

    def requires_adaptation(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> bool:
        """Return whether a person's clips change `fit_adaptation`, given background parameters.

        If so, enrolling or removing that person rebuilds the references of this expert.
        """
        return type(self).fit_adaptation is not Expert.fit_adaptation

    def fit_adaptation(self, state: Tensors, people: Sequence[Sequence[ExpertFeatures]]) -> Tensors:
        """Return the parameters to add or override for a gallery of these people's clips."""
        return {}

    @abstractmethod
    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        """Return one person's model. Its arrays have the same shapes for every person."""

    @abstractmethod
    def score_probe(self, state: Tensors, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        """Compare a probe with P stacked references. A higher score means more alike.

        Returns (W, P): each window's share of each score, with W = 1 if only the whole clip can
        be scored. NaN marks a reference that cannot be compared.
        """

    def compute_trial_quality(
        self, references: Tensors, reference_quality: np.ndarray, probe: ExpertFeatures
    ) -> np.ndarray:
        """Return the measures (P, M) from which calibration predicts the score distributions.

        `reference_quality` (P, K + 1) holds each person's `pool_quality`. A subclass adds measures
        at the end, so that a calibration fitted without them remains valid.
        """
        probe_quality = np.broadcast_to(pool_quality([probe]), reference_quality.shape)
        mismatch = np.abs(probe_quality - reference_quality)[:, self.mismatch_measures]
        return np.hstack([probe_quality, reference_quality, mismatch])

    def estimate_failure_rates(
        self, references: Tensors, probe: ExpertFeatures
    ) -> np.ndarray | float:
        """Return the probability, scalar or (P,), that the enrolled person scores like an impostor.

        Its log bounds the LLR from below, so an expert abstains from negative evidence near 1.
        """
        return MIN_FAILURE_RATE

    def estimate_z_margins(
        self,
        state: Tensors,
        references: Tensors,
        reference_quality: np.ndarray,
        probe: ExpertFeatures,
    ) -> np.ndarray | float:
        """Return what to subtract from z, scalar or (P,), under conditions that training lacks.

        Impostors who share such a condition with the reference score higher than calibrated.
        """
        return 0.0

    def create_compact_template(self, reference: Tensors) -> Tensors:
        """Return a smaller model that `score_probe` also takes, or nothing.

        It is stored as float16, and selects the candidates of a large gallery.
        """
        return {}

    def find_unknown_words(self, state: Tensors, words: Sequence[str]) -> list[str]:
        """Return the words that this expert needs a model of, and has none."""
        return []


def pool_quality(clips: Sequence[ExpertFeatures]) -> np.ndarray:
    """Return (K + 1,): the duration-weighted mean quality, and the log total duration."""
    durations = np.array([clip.duration for clip in clips]) + 1e-3
    mean = np.average([clip.quality for clip in clips], axis=0, weights=durations)
    return np.append(mean, np.log(durations.sum()))
