"""Validates enrollment clips before they are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from talkprint.core.results import EnrollmentCause, Person
from talkprint.core.templates import EnrollmentFeatures
from talkprint.core.tensors import subsample_uniformly
from talkprint.core.types import Modality
from talkprint.recognition.consistency import MAX_ANCHOR_CLIPS
from talkprint.recognition.decision import compute_llr_threshold
from talkprint.recognition.pipeline import RecognitionPipeline
from talkprint.recognition.references import ReferenceSet
from talkprint.scoring.fusion import FusedScores

MAX_DUPLICATE_PROBES = 3


@dataclass(frozen=True)
class EnrollmentValidator:
    """Validates the clips that are offered for the person `name`."""

    pipeline: RecognitionPipeline
    name: str

    def find_mismatches(
        self, clips: Sequence[EnrollmentFeatures], existing: Sequence[EnrollmentFeatures]
    ) -> dict[int, EnrollmentCause]:
        """Return, by index, why a clip does not agree with the person's others.

        Those are the `existing` clips, or for a new person the majority of `clips`, so that an
        impostor's clips cannot validate each other. Without a majority, every clip is returned.
        """
        if existing or len(clips) < 2:
            return self._compare_clips(dict(enumerate(clips)), existing)
        if not self.pipeline.system.enrollment.refuses_mismatch:  # pairs are not calibrated
            return self._compare_clips(dict(enumerate(clips[1:], 1)), clips[:1])
        agreement = self.pipeline.measure_agreement(clips)
        majority = agreement.select_majority(range(len(clips)))
        others = {index: clip for index, clip in enumerate(clips) if index not in majority}
        causes = self._compare_clips(others, [clips[index] for index in majority])
        refused = [i for i, cause in causes.items() if cause is EnrollmentCause.DIFFERENT_PERSON]
        if refused and len(agreement.select_majority(refused)) >= len(clips) - len(causes):
            return dict.fromkeys(range(len(clips)), EnrollmentCause.DIFFERENT_PERSON)
        return causes

    def find_duplicate(
        self, clips: Sequence[EnrollmentFeatures], references: ReferenceSet, gallery_size: int
    ) -> str | None:
        """Return the other person among `references` whom the clips clearly show, if any."""
        llrs = self.score_duplicates(clips, references)
        system = self.pipeline.system
        rate = system.enrollment.max_false_duplicate_rate / max(gallery_size, 10)
        is_duplicate = llrs.max(initial=0) >= compute_llr_threshold(rate, system.decision)
        return references.names[int(llrs.argmax())] if is_duplicate else None

    def score_duplicates(
        self, clips: Sequence[EnrollmentFeatures], references: ReferenceSet
    ) -> np.ndarray:
        """Return the mean LLR (P,) of a few of the clips, and 0 for the person themselves."""
        probes = subsample_uniformly(clips, MAX_DUPLICATE_PROBES)
        llrs = np.mean([self._score_clip(clip, references).pairwise_llr for clip in probes], axis=0)
        return np.where([name != self.name for name in references.names], llrs, 0)

    def find_unsupported(self, clips: Sequence[EnrollmentFeatures]) -> list[int]:
        """Return the indices of the person's clips that no expert's reference will use."""
        config = self.pipeline.system.enrollment
        if len(clips) < 2 or not config.refuses_mismatch:
            return []
        masks = [*self.pipeline.measure_agreement(clips).find_outliers(config).values()]
        indices = np.flatnonzero(np.all(masks, axis=0)).tolist() if masks else []
        return indices[1:] if len(indices) == len(clips) else indices

    def describe_mismatch(self, cause: EnrollmentCause) -> str:
        """Return the text of a cause from `find_mismatches`."""
        if cause is EnrollmentCause.INCOMPARABLE_VIEW:
            return f"its video cannot be compared with that of {self.name}'s other clips"
        return f"it seems to be someone else than in {self.name}'s other clips"

    def check_modalities(self, clip: EnrollmentFeatures) -> str | None:
        """Return a note if the clip's lips are enrolled without a voice."""
        system = self.pipeline.system
        has_lips = system.get_primary_expert_name(Modality.VIDEO) in clip.experts
        if has_lips and Modality.AUDIO not in system.get_modalities(clip.experts):
            return "it has no audio with speech, so only its video was enrolled"
        return None

    def check_totals(self, person: Person) -> list[str]:
        """Note a shortage of speech or of video."""
        notes, seconds = [], self.pipeline.system.enrollment.recommended_speech_seconds
        if person.speech_seconds < seconds:
            notes.append(
                f"{self.name} needs more speech: {person.speech_seconds:.1f} s so far. "
                f"Add clips until there are {seconds:g} s."
            )
        if not person.lip_seconds:
            notes.append(f"{self.name} has no lip video. Add a video for recognition in noise.")
        return notes

    def _compare_clips(
        self, clips: Mapping[int, EnrollmentFeatures], trusted: Sequence[EnrollmentFeatures]
    ) -> dict[int, EnrollmentCause]:
        if not (clips and trusted):
            return {}
        system, causes = self.pipeline.system, {}
        people = {self.name: list(subsample_uniformly(trusted, MAX_ANCHOR_CLIPS))}
        references = self.pipeline.create_references(people)
        reference_set = ReferenceSet.from_references(references)
        is_one_session = cache(partial(self._is_one_session, people[self.name]))
        for index, clip in clips.items():
            scores = self._score_clip(clip, reference_set)
            video = scores.experts.get(system.get_primary_expert_name(Modality.VIDEO))
            quality = np.nanmin([1, *(expert.quality[0] for expert in scores.experts.values())])
            threshold = np.interp(quality, (0.8, 1), system.enrollment.mismatch_llrs)
            opposed_count = sum(expert.llr[0] < 0 for expert in scores.experts.values())
            if opposed_count > 1 and is_one_session():
                threshold = max(threshold, system.enrollment.session_mismatch_llr)
            if scores.llr[0] < threshold:
                causes[index] = EnrollmentCause.DIFFERENT_PERSON
            elif video and np.isnan(video.llr[0]):
                causes[index] = EnrollmentCause.INCOMPARABLE_VIEW
        return causes

    def _is_one_session(self, clips: Sequence[EnrollmentFeatures]) -> bool:
        """Return whether there are three or more clips, and every pair clearly matches."""
        config = self.pipeline.system.enrollment
        if len(clips) < 3 or not config.refuses_mismatch:
            return False
        llrs = self.pipeline.measure_agreement(clips).llrs
        return bool(np.min(llrs, where=~np.isnan(llrs), initial=np.inf) >= config.support_llr)

    def _score_clip(self, clip: EnrollmentFeatures, references: ReferenceSet) -> FusedScores:
        return self.pipeline.score_features(self.pipeline.omit_words(clip).experts, references)
