"""The biometric data that a gallery stores. Mappings are keyed by expert name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from talkprint.core.tensors import Tensors


@dataclass(frozen=True, eq=False)
class ExpertFeatures:
    """One expert's summary of one clip, computed with the background model alone."""

    tensors: Tensors
    duration: float
    """The seconds of evidence."""
    quality: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    """(K,): measures from which calibration predicts the reliability of the score."""
    window_quality: np.ndarray = field(default_factory=lambda: np.ones((1, 1), np.float32))
    """(W, L): such measures for each window of the clip."""


@dataclass(frozen=True, eq=False)
class EnrollmentFeatures:
    """All that is kept of one enrollment clip. References can be rebuilt from it."""

    experts: Mapping[str, ExpertFeatures]
    augmented: Mapping[float, Mapping[str, ExpertFeatures]] = field(default_factory=dict)
    """Some experts' features with noise added, by SNR in dB."""
    teaching: Tensors = field(default_factory=dict)
    """For the prompt check, if the transcript has words other than digits."""


@dataclass(frozen=True, eq=False)
class ExpertReference:
    """One expert's model of one person."""

    tensors: Tensors
    quality: np.ndarray
    """(K + 1,): the mean quality of the enrollment clips, and their log total duration."""


@dataclass(frozen=True, eq=False)
class Reference:
    """One enrolled person. An expert that could use none of their clips has no entry."""

    experts: Mapping[str, ExpertReference]


@dataclass(frozen=True, eq=False)
class Adaptation:
    """Parameters fitted on a gallery, which extend or override those of the background model."""

    experts: Mapping[str, Tensors] = field(default_factory=dict)
    fusion: Tensors = field(default_factory=dict)
    vocabulary: Tensors = field(default_factory=dict)
    """The prompt check's templates of taught words."""
