"""A weighted sum of raw scores, calibrated to an LLR by logistic regression."""

from collections.abc import Mapping, Sequence

import numpy as np

from talkprint.core.tensors import Tensors
from talkprint.scoring.fusion import (
    CalibratedScores,
    FusedScores,
    Trial,
    list_expert_names,
    normalize_to_unit_mean,
    normalize_weights,
)

NEUTRAL_CALIBRATION = 1e-6, 0  # preserves the ranking, with every LLR near 0
CALIBRATION = "line"  # the stored key of a slope and an offset


def collect_scores(
    trials: Sequence[Trial], expert_names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores (N, experts) and labels (N,) of the comparisons that all experts made."""
    complete = [trial for trial in trials if set(expert_names) <= set(trial.comparisons)]
    if not complete:
        return np.empty((0, len(expert_names))), np.empty(0, bool)
    scores = np.column_stack(
        [np.concatenate([t.comparisons[name].scores for t in complete]) for name in expert_names]
    )
    is_valid = ~np.isnan(scores).any(axis=1)
    return scores[is_valid], np.concatenate([trial.targets for trial in complete])[is_valid]


def fit_logistic_calibration(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the slope and offset (2,) that map scores (N,) to LLRs."""
    from sklearn.linear_model import LogisticRegression

    if targets.all() or not targets.any():
        return np.array(NEUTRAL_CALIBRATION)
    scale = scores.std() + 1e-9
    model = LogisticRegression(class_weight="balanced").fit(scores[:, None] / scale, targets)
    return np.array([max(model.coef_[0, 0], 1e-6) / scale, model.intercept_[0]])


def fit_expert_calibrations(trials: Sequence[Trial]) -> Tensors:
    """Return a calibration for each expert alone."""
    state = {}
    for name in list_expert_names(trials):
        scores, targets = collect_scores(trials, [name])
        state[f"{name}.{CALIBRATION}"] = fit_logistic_calibration(scores[:, 0], targets)
    return state


def calibrate_weighted_sum(
    state: Tensors,
    scores: Mapping[str, np.ndarray],
    weights: Mapping[str, np.ndarray],
    weighted_sum: np.ndarray,
) -> FusedScores:
    """Calibrate each expert's `scores` (P,) and their `weighted_sum` (P,).

    `weights` are (W,) over time. Where the sum is NaN because an expert abstained, the fused LLR
    is the weighted mean of the other experts' LLRs.
    """
    presence = {name: np.where(np.isnan(values), np.nan, 1.0) for name, values in scores.items()}
    shares = normalize_weights({n: (weights[n].mean() + 1e-9) * presence[n] for n in scores})
    experts = {
        name: CalibratedScores(
            score=values,
            llr=np.polyval(state[f"{name}.{CALIBRATION}"], values),
            quality=presence[name],
            weight=shares[name],
            window_weights=normalize_to_unit_mean(weights[name]),
        )
        for name, values in scores.items()
    }
    fallback = np.nansum([expert.llr * expert.weight for expert in experts.values()], axis=0)
    llr = np.polyval(state[CALIBRATION], weighted_sum)
    llr = np.where(np.isnan(weighted_sum), fallback, llr)
    return FusedScores(llr, llr, experts)
