"""One probe's scores against a reference set, and the PAD and decisions that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from talkprint.core.results import (
    Candidate,
    Check,
    DecisionCause,
    Evidence,
    Identification,
    Verification,
)
from talkprint.core.tensors import Tensors
from talkprint.core.types import Modality
from talkprint.experts.base import Expert
from talkprint.pad import Claim, run_checks
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE, DEFAULT_TOP, SystemConfig
from talkprint.recognition.decision import (
    Decision,
    decide_identification,
    decide_verification,
    rank_candidates,
)
from talkprint.recognition.feedback import explain_decision
from talkprint.recognition.probe import ProbeFeatures
from talkprint.recognition.references import ReferenceSet
from talkprint.recognition.words import find_unknown_words
from talkprint.scoring.fusion import FusedScores, normalize_weights


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `RecognitionPipeline.compare_probe`."""

    system: SystemConfig
    experts: Mapping[str, tuple[Expert, Tensors]]
    probe: ProbeFeatures
    references: ReferenceSet
    scores: FusedScores
    voice_only: bool = False
    on_camera: Comparison | None = None
    """Without the speech that has no lips under it. It decides claims of people with video."""

    def verify_claim(
        self, claim: str, false_match_rate: float = DEFAULT_FALSE_MATCH_RATE
    ) -> Verification:
        index = self.references.names.index(claim)
        if self.on_camera and Modality.VIDEO in self._get_enrolled_modalities(index):
            return self.on_camera.verify_claim(claim, false_match_rate)
        evidence = self.build_evidence(index)
        checks = self._check_claim(index, evidence)
        decision = decide_verification(
            self.scores, index, checks, false_match_rate, self.system.decision
        )
        if self.probe.clip.quality.other_speaker_share:
            decision = Decision("unsure", DecisionCause.MULTIPLE_SPEAKERS)
        return Verification(
            clip=self.probe.clip.name,
            name=claim,
            decision=decision.outcome,
            llr=float(self.scores.llr[index]),
            evidence=evidence,
            reason=self._explain_decision(decision, evidence),
            checks=checks,
            cause=decision.cause,
        )

    def is_rejected_by_score(self, index: int) -> bool:
        """Return whether `verify_claim` rejects this person whatever the checks find."""
        return not self.on_camera and bool(
            self.scores.llr[index] <= self.system.decision.reject_llr
        )

    def identify_speaker(
        self,
        top: int = DEFAULT_TOP,
        gallery_size: int | None = None,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    ) -> Identification:
        names, order = self.references.names, rank_candidates(self.scores)
        decision = decide_identification(
            self.scores, gallery_size or len(names), false_match_rate, self.system.decision
        )
        if self.probe.clip.quality.other_speaker_share:
            decision = Decision("unsure", DecisionCause.MULTIPLE_SPEAKERS)
        evidence = self.build_evidence(order[0])
        reason = self._explain_decision(decision, evidence)
        if unknown_words := find_unknown_words(self.experts, self.probe.clip.words):
            listed = ", ".join(map(repr, unknown_words))
            reason += f"; the text was not used, because no enrollment taught {listed}"
        return Identification(
            clip=self.probe.clip.name,
            decision=decision.outcome,
            name=names[order[0]] if decision.outcome == "match" else None,
            ranking=tuple(Candidate(names[i], float(self.scores.llr[i])) for i in order[:top]),
            evidence=evidence,
            reason=reason,
            checks=self._check_claim(order[0], evidence),
            cause=decision.cause,
        )

    def build_evidence(self, index: int) -> dict[str, Evidence]:
        """Return every expert's contribution to the LLR of the person at `index`."""
        scored = {n: s for n, s in self.scores.experts.items() if not np.isnan(s.llr[index])}
        windows = np.arange(max((len(s.window_weights) for s in scored.values()), default=0))
        window_weights = normalize_weights(
            {
                n: s.weight[index] * s.window_weights.take(windows, mode="clip")
                for n, s in scored.items()
            }
        )
        return dict.fromkeys(self.experts, Evidence()) | {
            name: Evidence(
                score=float(scores.score[index]),
                llr=float(scores.llr[index]),
                quality=float(scores.quality[index]),
                weight=float(scores.weight[index]),
                weights=tuple(window_weights[name].round(2).tolist()),
            )
            for name, scores in scored.items()
        }

    def run_checks(self, claim: Claim) -> dict[str, Check]:
        """Run presentation attack detection on the probe."""
        probe, config = self.probe, self.system.pad
        checks = run_checks(
            probe.clip, probe.pad, claim, probe.prompt, config, voice_only=self.voice_only
        )
        if probe.hidden_word_count and checks["picture"].outcome == "pass":
            reason = f"no lips are visible during {probe.hidden_word_count} of the prompt's words"
            checks["picture"] = Check("unsure", reason=f"{reason}: face the camera throughout")
        return checks

    def _get_enrolled_modalities(self, index: int) -> frozenset[Modality]:
        return self.system.get_modalities(self.references.list_expert_names(index))

    def _check_claim(self, index: int, evidence: Mapping[str, Evidence]) -> dict[str, Check]:
        system, modalities, voice_llr = self.system, self._get_enrolled_modalities(index), None
        scored = {name for name, item in evidence.items() if item.llr is not None}
        if Modality.AUDIO in modalities and scored & set(system.decision.still_image_experts):
            voice_llr = evidence[system.get_primary_expert_name(Modality.AUDIO)].llr or 0.0
        claim = Claim(
            enrolled_modalities=modalities,
            voice_llr=voice_llr,
            video_llrs=[
                item.llr
                for name, item in evidence.items()
                if item.llr is not None and Modality.VIDEO in system.experts[name].modalities
            ],
        )
        return self.run_checks(claim)

    def _explain_decision(self, decision: Decision, evidence: Mapping[str, Evidence]) -> str:
        return explain_decision(decision, evidence, self.probe.clip, self.references.names)
