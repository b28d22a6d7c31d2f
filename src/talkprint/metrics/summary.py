"""All metrics of one set of scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from talkprint.core.scores import Scores
from talkprint.metrics.bootstrap import (
    Interval,
    compute_eer_interval,
    compute_rate_interval,
    infer_speaker_codes,
)
from talkprint.metrics.identification import Searches
from talkprint.metrics.roc import Roc
from talkprint.metrics.verification import (
    DEFAULT_COST,
    Cost,
    ErrorCounts,
    act_dcf,
    cllr,
    count_errors,
    replace_failures_with_rejections,
)

DEFAULT_FALSE_POSITIVE_RATES = 0.1, 0.01, 0.001
_MAX_CMC_RANK = 20


@dataclass(frozen=True, kw_only=True)
class IdentificationSummary:
    """`probes` counts mated probes and `strangers` non-mated ones. A failure is an error."""

    probes: int
    strangers: int
    errors: int
    rank1: float
    rank1_interval: Interval
    cmc: list[float]
    fnir_at_fpir: dict[str, float]

    @classmethod
    def from_searches(
        cls,
        searches: Searches,
        speakers: np.ndarray,
        *,
        gallery_size: int,
        rates: Sequence[float] = DEFAULT_FALSE_POSITIVE_RATES,
        seed: int = 0,
    ) -> Self:
        """Summarize `searches`, given the `speakers` (probes,) and the FPIRs `rates`."""
        is_rank1, non_mated_count = searches.ranks[searches.mated] == 1, (~searches.mated).sum()
        return cls(
            probes=is_rank1.size,
            strangers=int(non_mated_count),
            errors=int((~is_rank1).sum()),
            rank1=searches.rank1(),
            rank1_interval=compute_rate_interval(is_rank1, speakers[searches.mated], seed=seed),
            cmc=searches.cmc(min(gallery_size, _MAX_CMC_RANK)).tolist(),
            fnir_at_fpir={f"{rate:g}": searches.fnir_at(rate) for rate in rates if non_mated_count},
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "probes": self.probes,
            "strangers": self.strangers,
            "errors": self.errors,
            "rank1": self.rank1,
            "rank1_interval": self.rank1_interval,
            "cmc": list(self.cmc),
            "fnir_at_fpir": dict(self.fnir_at_fpir),
        }


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The metrics of one set of scores. Rates are fractions."""

    trials: int
    targets: int
    nontargets: int
    failures: int
    target_failures: int
    failure_rate: float
    eer: float
    eer_interval: Interval
    eer_with_failures: float
    eer_definition: str = "ROC convex hull"
    resampled: Literal["speakers", "trials"]
    min_dcf: float
    act_dcf: float
    cost: Cost
    cllr: float | None
    """None if it is infinite, or if all the trials of one class failed."""
    min_cllr: float | None
    fnmr_at_fmr: dict[str, float]
    at_threshold: ErrorCounts | None
    identification: IdentificationSummary | None
    """None unless every probe was compared with every model."""

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON object, which contains no NaN and no infinity."""
        return {
            "trials": self.trials,
            "targets": self.targets,
            "nontargets": self.nontargets,
            "failures": self.failures,
            "target_failures": self.target_failures,
            "failure_rate": self.failure_rate,
            "eer": self.eer,
            "eer_interval": self.eer_interval,
            "eer_with_failures": self.eer_with_failures,
            "eer_definition": self.eer_definition,
            "resampled": self.resampled,
            "min_dcf": self.min_dcf,
            "act_dcf": self.act_dcf,
            "cost": self.cost.as_dict(),
            "cllr": self.cllr,
            "min_cllr": self.min_cllr,
            "fnmr_at_fmr": dict(self.fnmr_at_fmr),
            "at_threshold": self.at_threshold and self.at_threshold.as_dict(),
            "identification": self.identification and self.identification.as_dict(),
        }


def summarise(
    scores: Scores,
    *,
    cost: Cost = DEFAULT_COST,
    threshold: float | None = None,
    rates: Sequence[float] = DEFAULT_FALSE_POSITIVE_RATES,
    reject_failures: bool = False,
    seed: int = 0,
) -> Summary:
    """Compute all metrics of `scores`.

    Args:
        cost: The parameters of minDCF and actDCF.
        threshold: If given, the threshold at which to count errors.
        rates: The FMRs and FPIRs at which to report FNMR and FNIR.
        reject_failures: Whether a failure to acquire counts as a rejection in the error rates
            instead of being excluded. Cllr and minCllr always exclude failures.
        seed: The seed of the bootstrap.

    Raises:
        TalkprintError: Either class has no trial, or a parameter is out of range.
    """
    targets, is_failure = scores.targets, np.isnan(scores.values)
    effective = scores
    if reject_failures:
        effective = replace(scores, values=replace_failures_with_rejections(scores.values))
    roc = roc_with_failures = roc_without_failures = Roc.of(effective.values, targets)
    has_both_classes = (targets & ~is_failure).any() and (~targets & ~is_failure).any()
    if is_failure.any() and not reject_failures:
        roc_with_failures = Roc.of(replace_failures_with_rejections(scores.values), targets)
    elif is_failure.any() and has_both_classes:
        roc_without_failures = Roc.of(scores.values, targets)
    has_names = scores.probe_speakers or (scores.probes and scores.models)
    cllr_bits = cllr(scores.values, targets) if has_both_classes else math.inf
    errors = None if threshold is None else count_errors(effective.values, targets, threshold)
    return Summary(
        trials=targets.size,
        targets=int(targets.sum()),
        nontargets=int((~targets).sum()),
        failures=int(is_failure.sum()),
        target_failures=int((is_failure & targets).sum()),
        failure_rate=float(is_failure.mean()),
        eer=roc.eer(),
        eer_interval=compute_eer_interval(effective, seed=seed),
        eer_with_failures=roc_with_failures.eer(),
        resampled="speakers" if has_names else "trials",
        min_dcf=roc.min_dcf(cost),
        act_dcf=act_dcf(effective.values, targets, cost),
        cost=cost,
        cllr=cllr_bits if math.isfinite(cllr_bits) else None,
        min_cllr=roc_without_failures.min_cllr() if has_both_classes else None,
        fnmr_at_fmr={f"{rate:g}": roc.fnmr_at(rate) for rate in rates},
        at_threshold=errors,
        identification=_summarize_identification(scores, rates, seed),
    )


def _summarize_identification(
    scores: Scores, rates: Sequence[float], seed: int
) -> IdentificationSummary | None:
    if not (scores.probes and scores.models):
        return None
    probe_count, model_count = len(scores.probes.names), len(scores.models.names)
    is_full_matrix = model_count >= 2 and len(scores.values) == probe_count * model_count
    if not is_full_matrix or not (speaker_codes := infer_speaker_codes(scores)):
        return None
    speakers = np.zeros(probe_count, int)
    speakers[scores.probes.codes] = speaker_codes.probe
    return IdentificationSummary.from_searches(
        Searches.of(scores), speakers, gallery_size=model_count, rates=rates, seed=seed
    )
