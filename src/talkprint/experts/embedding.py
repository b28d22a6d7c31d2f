"""The base of the experts whose evidence is a network's embedding.

The score is -log(1 - c), with c the probe's mean cosine with the enrollment clips: the negative log
of their mean squared distance. A reference is therefore one mean vector, a search is one matrix
product, and one clip's influence is bounded by its share of the clips.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors, subsample_uniformly
from talkprint.experts.base import BackgroundSpeaker, Expert
from talkprint.models.projections import apply_nap, fit_nap, l2_normalize, subtract_class_means

TOP_COHORT_FRACTION = 0.25
MIN_COHORT_COSINE = 0.3  # real people stay below it with CAM++ and SFace, and are not rescaled
MIN_DISTANCE = 1e-3
MAX_SITE_NAP_RANK, MAX_SITE_CLIPS = 20, 12

# Stored keys. EMBEDDINGS is (V, D) with unit rows, the unmodified clip first.
EMBEDDINGS, COHORT, MEAN = "embeddings", "cohort", "mean"
_SITE_NAP, _COHORT_COSINE = "site_nap", "cohort_cosine"


class EmbeddingExpert(Expert):
    """A subclass's `extract_features` ignores `state`, and returns the tensor EMBEDDINGS."""

    measure_names: ClassVar[tuple[str, ...]]
    """The keys of `measure_trials`, which a ModelSpec's coefficients refer to."""

    def train_background(self, speakers: Sequence[BackgroundSpeaker]) -> Tensors:
        """Fit a site's NAP: of the direction that its people share, and of how their clips vary."""
        classes = []
        for speaker in speakers:
            clips = subsample_uniformly(speaker.clips, MAX_SITE_CLIPS)
            features = [self.extract_features({}, clip, enrolling=False) for clip in clips]
            classes.append(np.array([clip.tensors[EMBEDDINGS][0] for clip in features], np.float32))
        shared_axis = l2_normalize(np.mean([rows.mean(axis=0) for rows in classes], axis=0))[None]
        deviations = apply_nap(subtract_class_means(classes), shared_axis)
        rank = min(MAX_SITE_NAP_RANK, len(deviations) // 8, deviations.shape[1] // 6)
        return {_SITE_NAP: np.vstack([shared_axis, fit_nap(deviations, rank)])}

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        embeddings = np.array([clip.tensors[EMBEDDINGS][0] for clip in clips], np.float32)
        cohort_cosine = np.mean([_compute_cohort_cosine(state, row) for row in embeddings])
        mean = project_embeddings(state, embeddings).mean(axis=0)
        return {MEAN: mean, _COHORT_COSINE: np.array(cohort_cosine, np.float32)}

    def score_probe(self, state: Tensors, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        embedding = probe.tensors[EMBEDDINGS][0].astype(np.float32)
        cosines = self.compute_cosines(references, probe, project_embeddings(state, embedding))
        cohort_cosines = (references[_COHORT_COSINE] + _compute_cohort_cosine(state, embedding)) / 2
        return -np.log(_rescale_distances(cosines, cohort_cosines))[None]

    def compute_cosines(
        self, references: Tensors, probe: ExpertFeatures, embedding: np.ndarray
    ) -> np.ndarray:
        """Return the mean cosine (P,) of the probe's `embedding` with each person's clips."""
        return references[MEAN] @ embedding

    def compute_trial_quality(
        self, references: Tensors, reference_quality: np.ndarray, probe: ExpertFeatures
    ) -> np.ndarray:
        measures = self.measure_trials(references, reference_quality, probe)
        return np.column_stack(np.broadcast_arrays(*(measures[n] for n in self.measure_names)))

    @abstractmethod
    def measure_trials(
        self, references: Tensors, reference_quality: np.ndarray, probe: ExpertFeatures
    ) -> Mapping[str, np.ndarray | float]:
        """Return the quality measures by name, each a scalar or (P,)."""

    def create_compact_template(self, reference: Tensors) -> Tensors:
        return dict(sorted(reference.items()))


def project_embeddings(state: Tensors, embeddings: np.ndarray) -> np.ndarray:
    """Return unit embeddings (..., D), after the site's NAP if `talkprint train` fitted one."""
    if _SITE_NAP in state:
        embeddings = apply_nap(embeddings, state[_SITE_NAP])
    return l2_normalize(embeddings)


def compute_within_cosine(reference: Tensors, clip_count: int) -> float:
    """Return the mean cosine between a reference's `clip_count` clips, of which it needs two."""
    cosine = (clip_count * reference[MEAN] @ reference[MEAN] - 1) / (clip_count - 1)
    return float(1 - _rescale_distances(cosine, reference[_COHORT_COSINE]))


def _compute_cohort_cosine(state: Tensors, embedding: np.ndarray) -> float:
    """Return the mean cosine with the nearest of the synthetic cohort."""
    if COHORT not in state:
        return 0.0
    cosines = np.sort(state[COHORT] @ embedding)
    return float(cosines[int((1 - TOP_COHORT_FRACTION) * len(cosines)) :].mean())


def _rescale_distances(cosines: np.ndarray, cohort_cosines: np.ndarray) -> np.ndarray:
    """Return 1 - cosine, stretched where unrelated speakers are close too.

    That happens with a network whose embeddings have a large common mean, and with inputs outside
    its training data, such as drawn faces and synthesized voices.
    """
    scale = (1 - cohort_cosines.clip(MIN_COHORT_COSINE, 1 - 1e-6)) / (1 - MIN_COHORT_COSINE)
    return np.maximum((1 - cosines) / scale, MIN_DISTANCE)
