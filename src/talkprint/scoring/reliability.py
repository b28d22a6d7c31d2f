"""The default fusion: calibrate each expert, add independent evidence, and apply the gallery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from talkprint.core.tensors import Tensors, add_prefix, select_prefix
from talkprint.errors import ModelError
from talkprint.scoring.calibration import (
    MAX_D_PRIME,
    Calibration,
    LabeledScores,
    compute_llr,
    fit_calibration,
)
from talkprint.scoring.fusion import (
    CalibratedScores,
    ComparisonScores,
    FusedScores,
    Fusion,
    Trial,
    list_expert_names,
    normalize_to_unit_mean,
    normalize_weights,
)


@dataclass(frozen=True)
class ReliabilityFusion(Fusion):
    """Each expert counts by the separation d' that its calibration predicts for the trial."""

    correlated_groups: tuple[tuple[str, ...], ...] = ()
    """Experts that score the same evidence. A group's LLRs are averaged, not added."""
    redundancy: float = 0.4
    """The discount on all support but the strongest: face and voice both reveal sex and age."""
    competitor_prior: float = 0.01
    """The prior odds that an impostor is one given enrolled person, and not anyone else."""

    def train_background(self, trials: Sequence[Trial]) -> Tensors:
        state: Tensors = {}
        for name in list_expert_names(trials):
            corpora = collect_labeled_scores(trials, name)
            targets = np.concatenate([corpus.targets for corpus in corpora])
            if targets.all() or not targets.any():
                raise ModelError(
                    f"There are too few clips to calibrate the expert {name!r}. "
                    "Give at least four people, with two or more clips each."
                )
            state |= add_prefix(name, fit_calibration(corpora).to_tensors())
        return state

    def fuse_scores(
        self, state: Tensors, comparisons: Mapping[str, ComparisonScores]
    ) -> FusedScores:
        z_scores, llrs, reliabilities = {}, {}, {}
        for name, comparison in comparisons.items():
            calibration = Calibration.from_tensors(select_prefix(name, state))
            z = calibration.normalize_scores(comparison.scores, comparison.quality)
            z = z_scores[name] = z - comparison.z_margins
            d_prime = np.where(np.isnan(z), z, calibration.predict_d_prime(comparison.quality))
            llrs[name] = compute_llr(z, d_prime, comparison.failure_rates)
            reliabilities[name] = (1 - comparison.failure_rates) * d_prime / MAX_D_PRIME
        shares: dict[str, np.ndarray] = {}
        for group in self.correlated_groups:
            shares |= normalize_weights({n: r**2 for n, r in reliabilities.items() if n in group})
        weights = normalize_weights({n: r * shares.get(n, 1) for n, r in reliabilities.items()})
        experts = {
            name: CalibratedScores(
                score=z_scores[name],
                llr=llrs[name],
                quality=reliabilities[name],
                weight=weights[name],
                window_weights=normalize_to_unit_mean(comparison.window_quality[:, 0]),
            )
            for name, comparison in comparisons.items()
        }
        group_llrs: dict[tuple[str, ...], np.ndarray] = {}
        for name, values in llrs.items():
            group = next((group for group in self.correlated_groups if name in group), (name,))
            group_llrs[group] = group_llrs.get(group, 0) + np.nan_to_num(
                values * shares.get(name, 1)
            )
        support = (independent := np.array([*group_llrs.values()])).clip(0)
        pairwise = independent.sum(axis=0) - self.redundancy * (support.sum(0) - support.max(0))
        llr = discount_competitors(pairwise, self.competitor_prior)
        return FusedScores(llr, pairwise, experts, self.correlated_groups)


def discount_competitors(pairwise_llrs: np.ndarray, competitor_prior: float) -> np.ndarray:
    """Add every other enrolled person to the alternative hypothesis of each LLR (P,).

    LLR_i - log(1 + prior * sum of exp(LLR_j) for j != i) keeps the ranking, and no added person
    can raise it.
    """
    ratios = np.exp(pairwise_llrs, dtype=float)
    before = np.append(0, ratios[:-1].cumsum())  # subtracting from the total would lose precision
    after = np.append(ratios[:0:-1].cumsum()[::-1], 0)
    return pairwise_llrs - np.log1p(competitor_prior * (before + after))


def collect_labeled_scores(trials: Sequence[Trial], expert_name: str) -> list[LabeledScores]:
    """Return one expert's scores for each corpus, without those where it abstained."""
    by_corpus: dict[int, list[Trial]] = {}
    for trial in trials:
        if expert_name in trial.comparisons:
            by_corpus.setdefault(trial.corpus_index, []).append(trial)
    corpora = []
    for group in by_corpus.values():
        scores = np.concatenate([trial.comparisons[expert_name].scores for trial in group])
        quality = np.concatenate([trial.comparisons[expert_name].quality for trial in group])
        targets, valid = np.concatenate([trial.targets for trial in group]), ~np.isnan(scores)
        speaker_count = len({trial.speaker for trial in group})
        corpora.append(LabeledScores(scores[valid], quality[valid], targets[valid], speaker_count))
    return corpora
