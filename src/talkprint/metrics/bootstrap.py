"""95 % confidence intervals by a cluster bootstrap: a speaker's trials are not independent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talkprint.core.scores import NameColumn, Scores
from talkprint.errors import TalkprintError
from talkprint.metrics.roc import compute_hull_eers
from talkprint.metrics.verification import split_scores

_RESAMPLE_COUNT = 1000
_TAIL_PROBABILITY, _Z_SCORE = 0.025, 1.959964
# These two limits make the cost of resampling independent of the number of scores.
_MAX_GROUPS = 64
_MAX_THRESHOLDS = 128


class Interval(NamedTuple):
    low: float
    high: float


class SpeakerCodes(NamedTuple):
    """The speaker code (trials,) of each trial's probe and, if known, of its model."""

    probe: np.ndarray
    model: np.ndarray | None


def compute_rate_interval(
    outcomes: np.ndarray, speakers: np.ndarray | Sequence[str], *, seed: int = 0
) -> Interval:
    """Return the interval for the mean of `outcomes` (N,) bool, resampling `speakers` (N,).

    It contains the Wilson interval, so its width is not zero at zero errors.

    Raises:
        TalkprintError: `outcomes` is empty, or the lengths differ.
    """
    if not (outcome_count := len(outcomes)) or outcome_count != len(speakers):
        raise TalkprintError(
            "outcomes and speakers must have the same nonzero length, "
            f"got {outcome_count} and {len(speakers)}."
        )
    rng = np.random.default_rng(seed)
    names, codes = np.unique(speakers, return_inverse=True)
    groups = _assign_groups(len(names), rng)[codes]
    weights = _draw_group_weights(groups.max() + 1, rng)
    rates = weights @ np.bincount(groups, outcomes) / (weights @ np.bincount(groups))
    bootstrap = _compute_bootstrap_interval(rates[0], rates, weights.shape[1])
    wilson = _compute_wilson_interval(rates[0], outcome_count)
    return Interval(min(bootstrap.low, wilson.low), max(bootstrap.high, wilson.high))


def compute_eer_interval(scores: Scores, *, seed: int = 0) -> Interval:
    """Return the interval for the EER of the scored trials. Without names, resample trials.

    The upper end is at least the Clopper-Pearson bound for zero errors in the smaller class.

    Raises:
        TalkprintError: Either class has no score.
    """
    rng = np.random.default_rng(seed)
    thresholds, min_class_size = _select_thresholds(scores)
    speakers = infer_speaker_codes(scores) or SpeakerCodes(
        rng.integers(_MAX_GROUPS, size=len(scores.values), dtype=np.int32), None
    )
    groups = _assign_groups(max(int(c.max()) for c in speakers if c is not None) + 1, rng)
    group_count = int(groups.max()) + 1
    weights = _draw_group_weights(group_count, rng)

    def resample_counts(mask: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        mask = mask & ~np.isnan(scores.values)
        cell_count = weights.shape[1]
        return weights @ _count_scores_below(
            scores.values[mask], cells[mask], cell_count, thresholds
        )

    cells = groups[speakers.probe]
    target_counts = resample_counts(scores.targets, cells, weights)
    if speakers.model is not None:
        # The weight of a non-target trial is the product of its two speakers' weights.
        cells = cells * group_count + groups[speakers.model]
        weights = (weights[:, :, None] * weights[:, None]).reshape(_RESAMPLE_COUNT, -1)
    nontarget_counts = resample_counts(~scores.targets, cells, weights)
    has_both_classes = (target_counts[:, -1] > 0) & (nontarget_counts[:, -1] > 0)
    fnmr, true_rejection_rate = (
        counts[has_both_classes] / counts[has_both_classes, -1:]
        for counts in (target_counts, nontarget_counts)
    )
    eers = compute_hull_eers(1 - true_rejection_rate, fnmr)
    # The hull's EER is biased low on small samples, so apply the bootstrap bias correction.
    corrected_eer = eers[0] + max(0, eers[0] - eers.mean())
    low, high = _compute_bootstrap_interval(corrected_eer, eers, group_count)
    return Interval(low, min(0.5, max(high, 1 - _TAIL_PROBABILITY ** (1 / min_class_size))))


def infer_speaker_codes(scores: Scores) -> SpeakerCodes | None:
    """Return the speakers of each trial, or None if `scores` has too few names to tell."""
    model_speakers = scores.model_speakers or scores.models
    if scores.probe_speakers and model_speakers:
        codes = NameColumn.from_names(scores.probe_speakers.names + model_speakers.names).codes
        probe_codes, model_codes = np.split(codes, [len(scores.probe_speakers.names)])
        return SpeakerCodes(
            probe_codes[scores.probe_speakers.codes], model_codes[model_speakers.codes]
        )
    if scores.probe_speakers:
        return SpeakerCodes(scores.probe_speakers.codes, None)
    if scores.probes and scores.models:
        return _find_connected_components(scores.probes, scores.models, scores.targets)
    return None


def _find_connected_components(
    probes: NameColumn, models: NameColumn, targets: np.ndarray
) -> SpeakerCodes:
    """Union-find: the probes and models that target trials connect have one speaker."""
    offset = len(probes.names)
    edges = np.stack([probes.codes[targets], models.codes[targets] + offset])
    parents = np.arange(offset + len(models.names), dtype=np.int32)
    while ((roots := parents[edges])[0] != roots[1]).any():
        np.minimum.at(parents, roots.max(axis=0), roots.min(axis=0))
        while (parents != parents[parents]).any():
            parents = parents[parents]
    codes = np.unique(parents, return_inverse=True)[1].astype(np.int32)
    return SpeakerCodes(codes[probes.codes], codes[offset:][models.codes])


def _compute_bootstrap_interval(rate: float, resampled: np.ndarray, group_count: int) -> Interval:
    """Return the percentile interval, widened to the Wilson interval of the same variance.

    The percentile interval alone undercovers when the sample has few errors.
    """
    low, high = map(float, np.quantile(resampled, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]))
    if low == high:
        return Interval(low, high)
    variance = resampled.var() * group_count / (group_count - 1)
    wilson = _compute_wilson_interval(rate, rate * (1 - rate) / variance)
    return Interval(min(low, wilson.low), max(high, wilson.high))


def _compute_wilson_interval(rate: float, sample_size: float) -> Interval:
    center = rate * sample_size + _Z_SCORE**2 / 2
    half_width = _Z_SCORE * np.sqrt(sample_size * rate * (1 - rate) + _Z_SCORE**2 / 4)
    bounds = np.array([center - half_width, center + half_width]) / (sample_size + _Z_SCORE**2)
    low, high = bounds.clip(0, 1)
    return Interval(float(min(low, rate)), float(max(high, rate)))


def _select_thresholds(scores: Scores) -> tuple[np.ndarray, int]:
    """Return target scores at geometrically spaced ranks, and the size of the smaller class."""
    target_scores, nontarget_scores = split_scores(scores.values, scores.targets)
    target_scores.sort()
    if target_scores.size > _MAX_THRESHOLDS:
        ranks = np.geomspace(1, target_scores.size, _MAX_THRESHOLDS).astype(int) - 1
    else:
        ranks = np.arange(target_scores.size)
    return np.unique(target_scores[ranks]), min(target_scores.size, nontarget_scores.size)


def _assign_groups(speaker_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each speaker's group (speaker_count,). Up to `_MAX_GROUPS`, each has its own."""
    return (rng.permutation(speaker_count) % _MAX_GROUPS).astype(np.int32)


def _draw_group_weights(group_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return multinomial counts (resamples, group_count). Row 0 is the original sample."""
    counts = rng.multinomial(
        group_count, np.full(group_count, 1 / group_count), _RESAMPLE_COUNT - 1
    )
    return np.vstack([np.ones(group_count), counts])


def _count_scores_below(
    values: np.ndarray, cells: np.ndarray, cell_count: int, thresholds: np.ndarray
) -> np.ndarray:
    """Return (cell_count, K + 1): each cell's count below each of K thresholds, then its total."""
    bin_count = len(thresholds) + 1
    bins = np.searchsorted(thresholds, values, side="right")
    bins += cells * bin_count
    histogram = np.bincount(bins, minlength=cell_count * bin_count)
    return histogram.reshape(cell_count, bin_count).cumsum(1, float)
