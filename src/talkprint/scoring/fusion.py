"""The inputs, outputs and interface of a fusion method. P counts people, and W windows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from talkprint.core.tensors import Tensors


@dataclass(frozen=True)
class ComparisonScores:
    """One expert's raw scores of one probe against P references."""

    window_scores: np.ndarray
    """(W, P): each window's share of the scores. NaN where the expert has no reference."""
    quality: np.ndarray
    """(P, K): see `Expert.compute_trial_quality`."""
    failure_rates: np.ndarray
    """(P,): see `Expert.estimate_failure_rates`."""
    window_quality: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    """(W, L): the probe's quality measures over time."""
    z_margins: np.ndarray | float = 0.0
    """(P,): see `Expert.estimate_z_margins`."""

    @cached_property
    def scores(self) -> np.ndarray:
        return self.window_scores.sum(axis=0)


@dataclass(frozen=True)
class Trial:
    """The labeled scores of one probe that no reference was made from."""

    comparisons: Mapping[str, ComparisonScores]
    """By expert name."""
    targets: np.ndarray
    """(P,) bool."""
    snr_db: float = np.inf
    """Of the noise that `Expert.extract_augmented_features` added."""
    speaker: str = ""
    corpus_index: int = 0
    """Speakers of one corpus share recording conditions."""


@dataclass(frozen=True)
class CalibratedScores:
    """One expert's part of the fused scores. Arrays are (P,), with NaN where it abstained."""

    score: np.ndarray
    llr: np.ndarray
    """From this expert alone."""
    quality: np.ndarray
    weight: np.ndarray
    window_weights: np.ndarray
    """(W,), with mean 1: the distribution of the weight over the probe's windows."""


@dataclass(frozen=True)
class FusedScores:
    llr: np.ndarray
    """(P,): 0 where every expert abstained, unless other people match the probe."""
    pairwise_llr: np.ndarray
    """(P,): as in a gallery of one. `llr` is never greater."""
    experts: Mapping[str, CalibratedScores]
    correlated_groups: tuple[tuple[str, ...], ...] = ()
    """The names of experts that score the same evidence."""


class Fusion(ABC):
    """Like an expert, a fusion method holds settings only, and receives its `state`."""

    @abstractmethod
    def train_background(self, trials: Sequence[Trial]) -> Tensors:
        """Return the parameters, from trials among background speakers."""

    def fit_adaptation(self, state: Tensors, run_trials: Callable[[], Sequence[Trial]]) -> Tensors:
        """Return the parameters to override for a gallery, given its held-out trials on demand."""
        return {}

    @abstractmethod
    def fuse_scores(
        self, state: Tensors, comparisons: Mapping[str, ComparisonScores]
    ) -> FusedScores:
        """Fuse the scores of the experts that did not abstain, of which there is at least one."""


def list_expert_names(trials: Sequence[Trial]) -> list[str]:
    return sorted({name for trial in trials for name in trial.comparisons})


def normalize_to_unit_mean(values: np.ndarray) -> np.ndarray:
    return (values + 1e-9) / (values.mean() + 1e-9)


def normalize_weights(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Scale each expert's weights (P,) to sum to 1 over the experts that are not NaN."""
    total = np.nansum(list(weights.values()), axis=0)
    return {name: weight / np.maximum(total, 1e-12) for name, weight in weights.items()}
