"""Compares two clips, with no gallery."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from talkprint.core.results import DecisionCause, Identification, Result
from talkprint.gallery.options import GalleryOptions, create_pipeline
from talkprint.gallery.staging import extract_recording_or_photograph
from talkprint.inference.networks import ModelSource
from talkprint.media import ClipLike
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE
from talkprint.recognition.decision import compute_llr_threshold, validate_false_match_rate
from talkprint.workers import Workers

# The causes that follow from the LLR alone. Any other, such as a veto, prevents "same".
_SCORE_CAUSES = DecisionCause.RECOGNIZED, DecisionCause.WEAK_EVIDENCE


@dataclass(frozen=True)
class ClipComparison(Result):
    clips: tuple[str, str]
    decision: Literal["same", "different", "unsure"]
    llr: float
    """The natural log of how much likelier the clips are of one person than of two."""
    expert_llrs: Mapping[str, float | None]
    """Each expert's LLR alone, or None if it abstained."""
    reason: str

    @property
    def matched(self) -> bool:
        return self.decision == "same"

    def as_dict(self) -> dict[str, Any]:
        return {
            "clips": list(self.clips),
            "decision": self.decision,
            "llr": self.llr,
            "evidence": {name: {"llr": llr} for name, llr in self.expert_llrs.items()},
            "reason": self.reason,
        }


def compare(
    first: ClipLike,
    second: ClipLike,
    *,
    false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    models: ModelSource = None,
    workers: Workers | None = None,
) -> ClipComparison:
    """Decide whether two clips are of the same person. No attack is detected: use `verify`.

    Args:
        first, second: Recordings, or photographs if there is a face network. Order is irrelevant.
        false_match_rate: The fraction of pairs of different people that may be called "same".
        models, workers: As for `Gallery`.

    Raises:
        ClipError: A clip cannot be used.
    """
    validate_false_match_rate(false_match_rate)
    pipeline = create_pipeline(GalleryOptions(models=models, workers=workers or Workers()))
    return compare_clips(pipeline, first, second, false_match_rate)


def compare_clips(
    pipeline: RecognitionPipeline, first: ClipLike, second: ClipLike, false_match_rate: float
) -> ClipComparison:
    """Enroll each clip alone, probe it with the other, and average the two LLRs."""
    threshold = compute_llr_threshold(false_match_rate, pipeline.system.decision)
    clips = [extract_recording_or_photograph(pipeline, clip) for clip in (first, second)]
    results = []
    for enrolled, probe in (clips, clips[::-1]):
        reference = pipeline.create_reference([pipeline.extract_enrollment(enrolled)])
        references = ReferenceSet.from_references({enrolled.name: reference})
        features = pipeline.extract_probe(probe)
        results.append(
            pipeline.identify_probe(features, references, false_match_rate=false_match_rate)
        )
    llr = fmean(result.ranking[0].llr for result in results)
    is_vetoed = any(result.cause not in _SCORE_CAUSES for result in results)
    decision: Literal["same", "different", "unsure"] = "unsure"
    is_mixed = any(result.cause is DecisionCause.MULTIPLE_SPEAKERS for result in results)
    if llr <= pipeline.system.decision.reject_llr and not is_mixed:
        decision = "different"
    elif llr >= threshold and not is_vetoed:
        decision = "same"
    if decision == "unsure":
        weakest = min(results, key=lambda r: (r.cause in _SCORE_CAUSES, r.ranking[0].llr))
        reason = weakest.reason
    else:
        reason = "the same person" if decision == "same" else "different people"
    expert_llrs = {name: _average_expert_llr(results, name) for name in results[0].evidence}
    return ClipComparison((clips[0].name, clips[1].name), decision, llr, expert_llrs, reason)


def _average_expert_llr(results: list[Identification], name: str) -> float | None:
    llrs = [llr for result in results if (llr := result.evidence[name].llr) is not None]
    return fmean(llrs) if llrs else None
