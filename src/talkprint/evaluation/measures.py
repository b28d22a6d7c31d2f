"""Computes an evaluation's results from its scores. A failure to acquire counts as an error."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from talkprint.corpus import Scores
from talkprint.degradations import Condition
from talkprint.evaluation.jobs import FAILED, FUSED, GalleryScores
from talkprint.evaluation.layout import TrialLayout
from talkprint.metrics import Interval, Searches, Summary, compute_rate_interval, summarise
from talkprint.metrics.summary import IdentificationSummary


@dataclass(frozen=True)
class Proportion:
    """`count` out `of` a total, as a `rate` with its 95 % interval."""

    count: int
    of: int
    rate: float
    interval: Interval

    def as_dict(self) -> dict[str, Any]:
        return {"count": self.count, "of": self.of, "rate": self.rate, "interval": self.interval}


@dataclass(frozen=True)
class SpeakerResult:
    """The identification results of one enrolled speaker's probes.

    Attributes:
        mean_llr: The mean target LLR.
        least_margin: The minimum over probes of the target LLR minus the top non-target LLR.
    """

    name: str
    probes: int
    errors: int
    failures: int
    mean_llr: float | None
    least_margin: float | None

    @classmethod
    def pool_conditions(cls, results: Sequence[Self]) -> Self:
        """Combine one speaker's `results` from several conditions."""
        llrs = [result.mean_llr for result in results if result.mean_llr is not None]
        margins = [result.least_margin for result in results if result.least_margin is not None]
        return cls(
            name=results[0].name,
            probes=sum(result.probes for result in results),
            errors=sum(result.errors for result in results),
            failures=sum(result.failures for result in results),
            mean_llr=sum(llrs) / len(llrs) if llrs else None,
            least_margin=min(margins, default=None),
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "probes": self.probes,
            "errors": self.errors,
            "failures": self.failures,
            "mean_llr": self.mean_llr,
            "least_margin": self.least_margin,
        }


@dataclass(frozen=True)
class Result:
    """The result of one system in one condition.

    Attributes:
        part: "fused", or the name of one expert.
        verdicts: The decision rates of `verify` and `identify` at their default settings.
            Empty for an expert.
        speakers: By decreasing error rate. Empty for an expert.
    """

    system: str
    condition: Condition
    part: str
    scores: Scores
    summary: Summary
    verdicts: dict[str, Proportion]
    speakers: list[SpeakerResult]

    def as_dict(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "condition": self.condition.label,
            "snr": self.condition.snr,
            "part": self.part,
            **self.summary.as_dict(),
            "verdicts": {name: proportion.as_dict() for name, proportion in self.verdicts.items()},
            "speakers": [speaker.as_dict() for speaker in self.speakers],
        }


def compute_results(
    system: str,
    condition: Condition,
    galleries: Sequence[GalleryScores],
    layout: TrialLayout,
    *,
    with_identification: bool,
    seed: int,
) -> Iterator[Result]:
    """Yield a result for the fusion and for each expert.

    Args:
        galleries: The scores of each split, in the order of `layout`.
        with_identification: Whether to compute the identification metrics too.
        seed: Of the bootstrap.
    """
    for part in dict.fromkeys(part for gallery in galleries for part in gallery.llr):
        values = np.concatenate(
            [g.llr.get(part, np.full(g.verified.shape, np.nan)).ravel() for g in galleries]
        )
        scores = layout.create_verification_scores(values)
        searches = Searches.of(layout.create_identification_scores(values))
        identification, decisions, speakers = None, {}, []
        if with_identification:
            identification = IdentificationSummary.from_searches(
                searches, layout.speakers, gallery_size=layout.max_gallery_size, seed=seed
            )
        if part == FUSED:
            decisions = _compute_decision_rates(galleries, layout, with_identification, seed)
            speakers = _compute_speaker_results(values, searches, layout)
        summary = summarise(scores, reject_failures=True, seed=seed)
        summary = replace(summary, identification=identification)
        yield Result(system, condition, part, scores, summary, decisions, speakers)


def compute_proportion(outcomes: np.ndarray, speakers: np.ndarray, seed: int) -> Proportion:
    """Return the proportion of true `outcomes` (N,), with a bootstrap over `speakers` (N,)."""
    interval = compute_rate_interval(outcomes, speakers, seed=seed)
    return Proportion(int(outcomes.sum()), outcomes.size, float(outcomes.mean()), interval)


def sort_by_error_rate(speakers: Iterable[SpeakerResult]) -> list[SpeakerResult]:
    """Sort by decreasing error rate, then by increasing mean target LLR."""
    return sorted(speakers, key=lambda s: (-s.errors / s.probes, s.mean_llr or 0))


def _compute_decision_rates(
    galleries: Sequence[GalleryScores], layout: TrialLayout, with_identification: bool, seed: int
) -> dict[str, Proportion]:
    verified = np.concatenate([gallery.verified.ravel() for gallery in galleries])
    is_blocked_by_pad = np.concatenate([gallery.stopped.ravel() for gallery in galleries])
    search_speakers = np.unique(layout.speakers, return_inverse=True)[1]
    trial_speakers = search_speakers[layout.search_indices]
    nontargets = layout.verification_mask & ~layout.targets
    # By JSON key: the outcomes, the population that they are counted in, and the speakers.
    definitions = {
        "true_accepts": (verified == "accept", layout.targets, trial_speakers),
        "genuine_unsure": (verified == "unsure", layout.targets, trial_speakers),
        "genuine_stopped": (is_blocked_by_pad, layout.targets, trial_speakers),
        "false_rejects": (verified == "reject", layout.targets, trial_speakers),
        "genuine_failed": (verified == FAILED, layout.targets, trial_speakers),
        "false_accepts": (verified == "accept", nontargets, trial_speakers),
        "impostors_unsure": (verified == "unsure", nontargets, trial_speakers),
    }
    if with_identification:
        identified = np.concatenate([gallery.identified for gallery in galleries])
        model_indices = np.concatenate([gallery.matched for gallery in galleries])
        is_match = model_indices >= 0
        is_correct = layout.targets[layout.search_offsets + model_indices]
        definitions |= {
            "matched": (is_match & is_correct, layout.mated, search_speakers),
            "mismatched": (is_match & ~is_correct, layout.mated, search_speakers),
            "enrolled_unsure": (identified == "unsure", layout.mated, search_speakers),
            "strangers_matched": (is_match, ~layout.mated, search_speakers),
            "strangers_unsure": (identified == "unsure", ~layout.mated, search_speakers),
        }
    return {
        key: compute_proportion(outcomes[population], speakers[population], seed)
        for key, (outcomes, population, speakers) in definitions.items()
        if population.any()
    }


def _compute_speaker_results(
    values: np.ndarray, searches: Searches, layout: TrialLayout
) -> list[SpeakerResult]:
    target_llrs, top_nontarget_llrs = (
        np.fmax.reduceat(np.where(mask, values, np.nan), layout.search_offsets)
        for mask in (layout.targets, ~layout.targets)
    )
    all_margins, results = target_llrs - top_nontarget_llrs, []
    for name in dict.fromkeys(layout.speakers[layout.mated]):
        indices = np.flatnonzero(layout.mated & (layout.speakers == name))
        llrs, margins = (v[~np.isnan(v)] for v in (target_llrs[indices], all_margins[indices]))
        results.append(
            SpeakerResult(
                name=name,
                probes=indices.size,
                errors=int((searches.ranks[indices] > 1).sum()),
                failures=indices.size - llrs.size,
                mean_llr=float(llrs.mean()) if llrs.size else None,
                least_margin=float(margins.min()) if margins.size else None,
            )
        )
    return sort_by_error_rate(results)
