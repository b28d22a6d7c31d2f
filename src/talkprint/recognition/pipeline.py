"""The one path from a clip to a decision."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from talkprint.core.background import BackgroundModel
from talkprint.core.results import Identification, Verification
from talkprint.core.templates import (
    Adaptation,
    EnrollmentFeatures,
    ExpertFeatures,
    ExpertReference,
    Reference,
)
from talkprint.core.tensors import Tensors, subsample_uniformly, upcast_tensors
from talkprint.core.text import tokenize_text
from talkprint.core.types import Modality
from talkprint.experts.base import Expert, pool_quality
from talkprint.features import ClipFeatures, extract_features
from talkprint.features.speakers.multiple import MultipleSpeakerDetector
from talkprint.media import ClipLike
from talkprint.pad import extract_pad_features
from talkprint.pad.prompt import check_prompt, extract_teaching_features, fit_vocabulary
from talkprint.recognition import binding
from talkprint.recognition.comparison import Comparison
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE, DEFAULT_TOP, SystemConfig
from talkprint.recognition.consistency import MAX_ANCHOR_CLIPS, ClipAgreement
from talkprint.recognition.feedback import build_acquisition_error
from talkprint.recognition.probe import ProbeFeatures
from talkprint.recognition.references import MAX_COHORT_SIZE, ReferenceSet
from talkprint.scoring.fusion import ComparisonScores, FusedScores, Trial

logger = logging.getLogger(__name__)

HELD_OUT_FOLD_COUNT = 2

type People = Mapping[str, Sequence[EnrollmentFeatures]]
"""Each person's enrollment clips, by name."""


@dataclass(frozen=True, eq=False)
class RecognitionPipeline:
    """Runs one system. It is immutable, holds no people, and may be shared by threads.

    Enrollment is `extract_enrollment`, then `create_reference`. Recognition is `extract_probe`,
    then `verify_probe` or `identify_probe`.
    """

    system: SystemConfig
    background: BackgroundModel
    adaptation: Adaptation = field(default_factory=Adaptation)

    @cached_property
    def experts(self) -> dict[str, tuple[Expert, Tensors]]:
        """Each expert that the background model has parameters for, with its state, by name."""
        trained, adapted = self.background.experts, self.adaptation.experts
        return {
            name: (expert, upcast_tensors(trained[expert.model_name] | adapted.get(name, {})))
            for name, expert in self.system.experts.items()
            if expert.model_name in trained
        }

    @cached_property
    def fusion_state(self) -> Tensors:
        return self.background.fusions[self.system.name] | self.adaptation.fusion

    def extract_clip(self, clip: ClipLike | ClipFeatures, text: str | None = None) -> ClipFeatures:
        """Return the clip's streams, with the words of `text` if it is given.

        Raises ClipError if the clip cannot be read, and ModelError if a network cannot be run.
        """
        if not isinstance(clip, ClipFeatures):
            (networks := self.system.networks).check_availability()
            detector = MultipleSpeakerDetector(
                networks.segmenter, networks.speaker_embedder, self.system.multiple_speakers
            )
            clip = extract_features(clip, detector.observe_events, config=self.system.extraction)
            if share := detector.measure_other_share():
                clip = replace(clip, quality=replace(clip.quality, other_speaker_share=share))
            logger.debug("Extracted %.1f s: %s, %s", clip.duration, clip.quality, clip.failures)
        return clip if text is None else replace(clip, words=tokenize_text(text))

    def extract_probe(
        self, clip: ClipLike | ClipFeatures, text: str | None = None, *, is_prompt: bool = True
    ) -> ProbeFeatures:
        """Return what recognition needs. Also raises ClipError if no expert can use the clip.

        If the clip says `text`, only that span is evidence. Unless `is_prompt`, `text` is a
        transcript for the experts, and the prompt check is skipped.
        """
        features, hidden_word_count = self.extract_clip(clip, text), 0
        prompted = features if is_prompt else replace(features, words=())
        prompt = check_prompt(prompted, self.adaptation.vocabulary, self.system.pad.prompt)
        if prompt.outcome == "pass":
            features = binding.restrict_to_words(features, prompt.words)
            hidden_word_count = binding.count_hidden_words(features, prompt.words)
        experts, on_camera = self.extract_expert_features(features, enrolling=False), None
        if visible := binding.restrict_to_visible_speech(features):
            on_camera = {
                name: expert.extract_features(state, visible, enrolling=False)
                if Modality.AUDIO in expert.modalities
                else experts[name]
                for name, (expert, state) in self.experts.items()
                if expert.accepts_features(visible)
            }
        pad = extract_pad_features(features)
        return ProbeFeatures(features, experts, pad, prompt, hidden_word_count, on_camera)

    def extract_enrollment(
        self, clip: ClipLike | ClipFeatures, text: str | None = None
    ) -> EnrollmentFeatures:
        """Return what a gallery stores. Also raises ClipError if no expert can use the clip."""
        features = self.extract_clip(clip, text)
        return EnrollmentFeatures(
            experts=self.extract_expert_features(features, enrolling=True),
            augmented=self.extract_augmented_features(features),
            teaching=extract_teaching_features(features),
        )

    def extract_expert_features(
        self, features: ClipFeatures, *, enrolling: bool
    ) -> dict[str, ExpertFeatures]:
        """Return the features by expert name. Raises ClipError if every expert abstains."""
        experts = {
            name: expert.extract_features(state, features, enrolling=enrolling)
            for name, (expert, state) in self.experts.items()
            if expert.accepts_features(features)
        }
        if not experts:
            raise build_acquisition_error(features, self.system.extraction.subsampling)
        return experts

    def extract_augmented_features(
        self, features: ClipFeatures
    ) -> dict[float, dict[str, ExpertFeatures]]:
        """Return the value of `EnrollmentFeatures.augmented`."""
        augmented: dict[float, dict[str, ExpertFeatures]] = {}
        for name, (expert, state) in self.experts.items():
            if expert.accepts_features(features):
                for snr_db, result in expert.extract_augmented_features(state, features).items():
                    augmented.setdefault(snr_db, {})[name] = result
        return augmented

    def fit_adaptation(self, cohort: People, *, adapt_fusion: bool = True) -> Self:
        """Return the pipeline for a gallery with this cohort, discarding any earlier adaptation."""
        base = replace(self, adaptation=Adaptation())
        experts = {}
        for name in self.list_adapted_experts([c for clips in cohort.values() for c in clips]):
            expert, state = base.experts[name]
            experts[name] = expert.fit_adaptation(state, [*_select_expert(cohort, name).values()])
        fusion = {}
        if adapt_fusion:
            fusion = self.system.fusion.fit_adaptation(
                base.fusion_state, lambda: list(base._run_held_out_trials(cohort))
            )
        vocabulary = fit_vocabulary(clip.teaching for clips in cohort.values() for clip in clips)
        return replace(self, adaptation=Adaptation(experts, fusion, vocabulary))

    def list_adapted_experts(self, clips: Sequence[EnrollmentFeatures]) -> list[str]:
        """Return the experts that adapt to a gallery whose cohort has these clips."""
        return [
            name
            for name, (expert, _) in self.experts.items()
            if expert.requires_adaptation(
                self.background.experts[expert.model_name],
                [clip.experts[name] for clip in clips if name in clip.experts],
            )
        ]

    def create_reference(self, clips: Sequence[EnrollmentFeatures]) -> Reference:
        """Return the reference of one person, which depends on nobody else."""
        return self.create_references({"": clips})[""]

    def create_references(
        self, people: People, *, omit_outliers: bool = True
    ) -> dict[str, Reference]:
        """Return each person's reference.

        With `omit_outliers`, a clip that none of the person's others supports is left out, so that
        a wrong clip does not admit its speaker. That needs a calibrated fusion.
        """
        references = {}
        for person, clips in people.items():
            outliers = {}
            if omit_outliers and len(clips) > 1 and self.system.enrollment.refuses_mismatch:
                outliers = self.measure_agreement(clips).find_outliers(self.system.enrollment)
            references[person] = Reference(self._create_expert_references(clips, outliers))
        return references

    def measure_agreement(self, clips: Sequence[EnrollmentFeatures]) -> ClipAgreement:
        """Score one person's clips against each other."""
        clips = [self.omit_words(clip) for clip in clips]
        anchors = subsample_uniformly(range(len(clips)), MAX_ANCHOR_CLIPS)
        references = self.create_references({str(i): [clips[i]] for i in anchors})
        reference_set = ReferenceSet.from_references(references)
        rows = [self.score_features(clip.experts, reference_set) for clip in clips]
        return ClipAgreement.from_scores(rows, anchors)

    def omit_words(self, clip: EnrollmentFeatures) -> EnrollmentFeatures:
        """Return the clip without the features of text-dependent experts."""
        experts = self.system.experts
        return replace(
            clip,
            experts={n: f for n, f in clip.experts.items() if not experts[n].is_text_dependent},
        )

    def enroll_people(self, people: People) -> tuple[Self, ReferenceSet]:
        """Return the adapted pipeline and the references of a gallery held in memory."""
        cohort = dict(islice(people.items(), MAX_COHORT_SIZE))
        pipeline = self.fit_adaptation(cohort) if people else self
        return pipeline, ReferenceSet.from_references(pipeline.create_references(people))

    def verify_probe(
        self,
        probe: ProbeFeatures,
        references: ReferenceSet,
        claim: str,
        *,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
        voice_only: bool = False,
    ) -> Verification:
        """Decide whether the probe is of `claim`, one of `references.names`, and is live."""
        comparison = self.compare_probe(probe, references, voice_only=voice_only)
        return comparison.verify_claim(claim, false_match_rate)

    def identify_probe(
        self,
        probe: ProbeFeatures,
        references: ReferenceSet,
        *,
        top: int = DEFAULT_TOP,
        gallery_size: int | None = None,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    ) -> Identification:
        """Decide who is speaking. Give `gallery_size` if `references` is only a shortlist."""
        comparison = self.compare_probe(probe, references)
        return comparison.identify_speaker(top, gallery_size, false_match_rate)

    def compare_probe(
        self, probe: ProbeFeatures, references: ReferenceSet, *, voice_only: bool = False
    ) -> Comparison:
        """Score a probe once, for any number of decisions."""
        if voice_only:  # video that is not checked must not count as evidence
            experts = {
                name: features
                for name, features in probe.experts.items()
                if self.system.experts[name].modalities == {Modality.AUDIO}
            }
            probe = replace(probe, experts=experts, on_camera_experts=None)
        scores = self.score_features(probe.experts, references)
        comparison = Comparison(self.system, self.experts, probe, references, scores, voice_only)
        if probe.on_camera_experts is None:
            return comparison
        on_camera_scores = self.score_features(probe.on_camera_experts, references)
        return replace(comparison, on_camera=replace(comparison, scores=on_camera_scores))

    def score_features(
        self, features: Mapping[str, ExpertFeatures], references: ReferenceSet
    ) -> FusedScores:
        """Return calibrated LLRs against every reference. It makes no decision and runs no PAD."""
        if comparisons := self._compare_features(features, references):
            return self.system.fusion.fuse_scores(self.fusion_state, comparisons)
        llr = np.zeros(len(references.names))
        return FusedScores(llr, llr, {})

    def create_trials(
        self, clip: EnrollmentFeatures, references: ReferenceSet, speaker: str
    ) -> Iterator[Trial]:
        """Yield the labeled raw scores of a clip, and of each of its augmentations."""
        targets = np.array([name == speaker for name in references.names])
        yield Trial(self._compare_features(clip.experts, references), targets, speaker=speaker)
        for snr_db, experts in clip.augmented.items():
            comparisons = self._compare_features({**clip.experts, **experts}, references)
            yield Trial(comparisons, targets, snr_db, speaker)

    def _compare_features(
        self, features: Mapping[str, ExpertFeatures], references: ReferenceSet
    ) -> dict[str, ComparisonScores]:
        return {
            name: references.score_expert(name, expert, state, features[name])
            for name, (expert, state) in self.experts.items()
            if name in features and name in references.stacks
        }

    def _create_expert_references(
        self, clips: Sequence[EnrollmentFeatures], outliers: Mapping[str, np.ndarray]
    ) -> dict[str, ExpertReference]:
        """`outliers` are masks by expert. If an expert has only outliers, it uses the first."""
        references = {}
        for name, (expert, state) in self.experts.items():
            # A text-dependent expert follows the expert that compared the same modality.
            primary = self.system.get_primary_expert_name(min(expert.modalities))
            is_outlier = outliers.get(name, outliers.get(primary, np.zeros(len(clips), bool)))
            if usable := [i for i, clip in enumerate(clips) if name in clip.experts]:
                indices = [index for index in usable if not is_outlier[index]] or usable[:1]
                features = [clips[index].experts[name] for index in indices]
                tensors = expert.create_reference(state, features)
                references[name] = ExpertReference(tensors, pool_quality(features))
        return references

    def _run_held_out_trials(self, cohort: People) -> Iterator[Trial]:
        """Score each person's last clips against references made without them."""
        for fold in range(1, HELD_OUT_FOLD_COUNT + 1):
            held_out = {name: clips[-fold] for name, clips in cohort.items() if len(clips) > fold}
            if not held_out:
                continue
            people = {
                n: [c for c in clips if c is not held_out.get(n)] for n, clips in cohort.items()
            }
            pipeline = self.fit_adaptation(people, adapt_fusion=False)
            references = pipeline.create_references(people)
            reference_set = ReferenceSet.from_references(references)
            for name, clip in held_out.items():
                yield from pipeline.create_trials(clip, reference_set, name)


def _select_expert(people: People, expert_name: str) -> dict[str, list[ExpertFeatures]]:
    selected = {
        person: [clip.experts[expert_name] for clip in clips if expert_name in clip.experts]
        for person, clips in people.items()
    }
    return {person: clips for person, clips in selected.items() if clips}
