"""The face expert that uses a pretrained face embedder on a few aligned face crops."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors
from talkprint.experts.embedding import EMBEDDINGS, MEAN, EmbeddingExpert, project_embeddings
from talkprint.features import ClipFeatures
from talkprint.inference.front_ends import FACE_CROP_PIXELS
from talkprint.inference.protocols import FaceEmbedder
from talkprint.models.projections import l2_normalize

MAX_EMBEDDED_CROPS = 3
LOW_RESOLUTION_PIXELS = 20  # of the second embedding of an enrollment clip
MAX_LOW_RESOLUTION_WEIGHT = 0.5
BLUR_RANGE = -0.75, -1.13  # log sharpness, from a sharp crop to one of 10 pixels
OCCLUSION_RANGE = -1.8, -3.0  # log detail at the eyes or the mouth, from visible to covered
FAILURE_RATE = 0.02  # in interviews: profiles, and cuts to another person

_LOW_RESOLUTION_MEAN = "low_resolution_mean"
_EYE_REGION, _MOUTH_REGION = np.s_[40:62, 28:84], np.s_[78:104, 36:76]
_FACE_REGION = np.s_[28:104, 28:84]


def reduce_resolution(face_crop: np.ndarray, side_pixels: int) -> np.ndarray:
    """Downscale a face crop to `side_pixels` and upscale it again."""
    small = cv2.resize(face_crop, (side_pixels, side_pixels), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (FACE_CROP_PIXELS, FACE_CROP_PIXELS))


class FaceEmbeddingExpert(EmbeddingExpert):
    streams = ("face_crops",)
    measure_names = (
        *("probe_blur", "reference_blur", "shared_blur"),
        *("probe_occlusion", "reference_occlusion", "shared_occlusion"),
    )

    def __init__(self, embedder: FaceEmbedder) -> None:
        self.embedder, self.model_name = embedder, f"face-{embedder.fingerprint[:16]}"

    def accepts_features(self, features: ClipFeatures) -> bool:
        return bool(features.streams.get("face_crops"))

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        """Embed the best crops, and average them weighted by their quality."""
        crops, qualities = (
            features.streams["face_crops"].values,
            features.streams.get("face_quality"),
        )
        weights = (qualities.values if qualities else np.ones(len(crops))) + 1e-3
        best = np.argsort(-weights, kind="stable")[:MAX_EMBEDDED_CROPS]
        crops, weights, embed_face = crops[best], weights[best], self.embedder.embed_face
        rows = [weights @ l2_normalize(np.array([embed_face(crop) for crop in crops]))]
        if enrolling:
            rows.append(embed_face(reduce_resolution(crops[0], LOW_RESOLUTION_PIXELS)))
        quality = np.average([_measure_quality(crop) for crop in crops], axis=0, weights=weights)
        return ExpertFeatures(
            {EMBEDDINGS: l2_normalize(np.array(rows)).astype(np.float16)},
            duration=1.0,  # further frames of one clip add little evidence
            quality=quality.astype(np.float32),
        )

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        # Features that were extracted as a probe have only the first row.
        rows = np.array([clip.tensors[EMBEDDINGS][:2][-1] for clip in clips], np.float32)
        low_resolution_mean = project_embeddings(state, rows).mean(axis=0)
        return super().create_reference(state, clips) | {_LOW_RESOLUTION_MEAN: low_resolution_mean}

    def compute_cosines(
        self, references: Tensors, probe: ExpertFeatures, embedding: np.ndarray
    ) -> np.ndarray:
        weight = MAX_LOW_RESOLUTION_WEIGHT * _measure_degradations(probe.quality)["blur"]
        sharp, blurred = (references[key] @ embedding for key in (MEAN, _LOW_RESOLUTION_MEAN))
        return (1 - weight) * sharp + weight * blurred

    def measure_trials(
        self, references: Tensors, reference_quality: np.ndarray, probe: ExpertFeatures
    ) -> Mapping[str, np.ndarray | float]:
        measures, of_references = {}, _measure_degradations(reference_quality.T)
        for name, value in _measure_degradations(probe.quality).items():
            measures[f"probe_{name}"], measures[f"reference_{name}"] = value, of_references[name]
            measures[f"shared_{name}"] = np.minimum(value, of_references[name])
        return measures

    def estimate_failure_rates(self, references: Tensors, probe: ExpertFeatures) -> float:
        return FAILURE_RATE


def _measure_degradations(quality: np.ndarray) -> dict[str, np.ndarray]:
    """Return the blur and the occlusion, from 0 to 1, for rows of `_measure_quality` values."""
    return {
        "blur": np.interp(quality[0], BLUR_RANGE[::-1], (1, 0)) ** 2,
        "occlusion": np.interp(np.minimum(quality[1], quality[2]), OCCLUSION_RANGE[::-1], (1, 0)),
    }


def _measure_quality(face_crop: np.ndarray) -> list[float]:
    """Return the log sharpness, and the log detail at eyes and mouth, which occlusion lowers."""
    gray = cv2.cvtColor(face_crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, medium, coarse = (cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in (1, 2, 4))
    high_band, low_band = np.abs(fine - medium) + 0.05, np.abs(medium - coarse) + 0.05
    mean_detail = high_band[_FACE_REGION].mean()
    details = [np.quantile(high_band[r], 0.3) / mean_detail for r in (_EYE_REGION, _MOUTH_REGION)]
    return np.log([mean_detail / low_band[_FACE_REGION].mean(), *details]).tolist()
