"""The built-in video expert: texture descriptors of the mouth region, averaged over a clip.

A probe is compared as it is and mirrored, and by luminance alone if either side is monochrome. A
mouth crop shows no nose or chin, so every enrollment also keeps a lips-only descriptor for it.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import cv2
import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors, subsample_uniformly
from talkprint.experts.base import (
    COMPACT_TEMPLATE_DIMENSION,
    MIN_FAILURE_RATE,
    BackgroundSpeaker,
    Expert,
)
from talkprint.features import ClipFeatures
from talkprint.features.streams import average_per_window
from talkprint.features.tracking.close_up import crop_to_lips
from talkprint.features.video.texture import (
    augment_patches,
    compute_texture_descriptors,
    measure_contrast,
)
from talkprint.models.projections import (
    apply_count_sketch,
    apply_nap,
    fit_nap,
    subtract_class_means,
)

MAX_PATCHES, MAX_AUGMENTED_PATCHES = 16, 6
AUGMENTATIONS_PER_SPEAKER = 48
NAP_RANK = 250
JPEG_QUALITY_RANGE = 15, 90
MAX_MONOCHROME_LEVELS = 1.5  # the mean difference between color channels, of 255
# Texture does not survive a change of pose or lighting, which shows as left-right asymmetry.
# Between these asymmetries the failure rate rises to that of interviews from other days.
ASYMMETRY_RANGE, MAX_FAILURE_RATE = (0.75, 1.05), 0.8
# Faces unlike any in training, such as drawn ones, differ from each other in fewer dimensions.
# Their descriptors have this many times the typical energy.
ATYPICAL_ENERGY_RANGE, ATYPICAL_Z_MARGIN = (1.7, 2.2), 3.0
_IS_LUMINANCE = np.repeat([True, True, False, False, True, False], [512, 512, 512, 288, 256, 256])

# Stored keys. A format 1 background has no _CENTER, and its clips have only the first two keys.
_DESCRIPTORS, _LIPS_ONLY = "looks", "close_up"
_MIRRORED, _ASYMMETRY, _IS_MONOCHROME = "mirrored", "asymmetry", "is_monochrome"
_LUMINANCE, _CHROMA, _HAS_FACE = "luminance", "chroma", "has_face"
_SCALE, _NAP, _CENTER, _TYPICAL_ENERGY = "scale", "nuisance", "center", "typical_energy"


class LipTextureExpert(Expert):
    model_name = "lip-print"
    streams = ("mouth", "lip_quality")

    def train_background(self, speakers: Sequence[BackgroundSpeaker]) -> Tensors:
        rng, examples = np.random.default_rng(0), []
        for speaker in speakers:
            with_face = [c for c in speaker.degraded_clips if not c.quality.is_mouth_crop]
            clips = list(islice(cycle([*speaker.clips, *with_face]), AUGMENTATIONS_PER_SPEAKER))
            patches = [clip.streams["mouth"].values for clip in clips]
            examples.append([_describe_augmented(p, rng) for p in patches])
            # A mirrored speaker is a class of its own.
            examples.append([_describe_augmented(_mirror_patches(p), rng) for p in patches])
        # Scale each block of the descriptor to unit total variance.
        blocks = zip(*(example for group in examples for example in group), strict=True)
        scale = np.concatenate(
            [np.full(len(b[0]), 1 / np.linalg.norm(np.std(b, axis=0)), np.float32) for b in blocks]
        )
        classes = [np.array([np.concatenate(e) for e in group]) * scale for group in examples]
        rank = min(NAP_RANK, sum(map(len, classes)) // 8)
        nap = fit_nap(subtract_class_means(classes), rank, variance_ratio=0.5)
        center = (vectors := np.concatenate(classes)).mean(axis=0)
        energy = np.median((apply_nap(vectors - center, nap) ** 2).sum(axis=1))
        return {
            _SCALE: scale,
            _NAP: nap.astype(np.float16),
            _CENTER: center,
            _TYPICAL_ENERGY: np.array(energy),
        }

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        patches = subsample_uniformly(features.streams["mouth"].values, MAX_PATCHES)
        confidence, is_crop = features.streams["lip_quality"], bool(features.quality.is_mouth_crop)
        is_monochrome = (
            float(np.abs(np.diff(patches.astype(np.int16))).mean()) < MAX_MONOCHROME_LEVELS
        )
        tensors = {_IS_MONOCHROME: np.array(is_monochrome)}
        if is_crop or enrolling:
            vector = _project_descriptors(state, _describe_patches(crop_to_lips(patches)), False)
            tensors[_LIPS_ONLY] = apply_count_sketch(vector, COMPACT_TEMPLATE_DIMENSION).astype(
                "f2"
            )
        if not is_crop:
            pair = np.array(
                [_describe_patches(patches), _describe_patches(_mirror_patches(patches))]
            )
            direct, mirrored = _project_descriptors(state, pair, is_monochrome).astype(np.float16)
            tensors[_DESCRIPTORS] = direct[None]
            tensors[_ASYMMETRY] = np.array(np.linalg.norm((pair[0] - pair[1])[_IS_LUMINANCE]))
            if not enrolling:
                tensors[_MIRRORED] = mirrored
        quality = np.array([*measure_contrast(patches), confidence.values.mean(), is_crop], "f4")
        window_quality = average_per_window(confidence).astype(np.float32)[:, None]
        return ExpertFeatures(tensors, confidence.seconds, quality, window_quality)

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        with_face = [clip.tensors for clip in clips if _DESCRIPTORS in clip.tensors]
        in_color = [tensors for tensors in with_face if not tensors.get(_IS_MONOCHROME)]
        asymmetries = [float(tensors.get(_ASYMMETRY, 0)) for tensors in with_face]
        lips_only = [_get_lips_only(clip) for clip in clips]
        return {
            _LUMINANCE: _average_descriptors(with_face)[_IS_LUMINANCE],
            _CHROMA: _average_descriptors(in_color)[~_IS_LUMINANCE],
            _LIPS_ONLY: np.mean(lips_only, axis=0).astype(np.float16),
            _HAS_FACE: np.array(bool(with_face)),
            _IS_MONOCHROME: np.array(bool(with_face) and not in_color),
            _ASYMMETRY: np.array(np.mean(asymmetries or [0.0]), np.float32),
        }

    def score_probe(self, state: Tensors, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        """Return the negative log distance, which no offset shared by both can raise."""
        if _DESCRIPTORS not in probe.tensors:
            distances, _ = _measure_distances(references[_LIPS_ONLY], _get_lips_only(probe)[None])
            return -0.5 * np.log(distances.T + 0.01)
        direct = probe.tensors[_DESCRIPTORS][0]
        vectors = np.array([direct, probe.tensors.get(_MIRRORED, direct)], np.float32)
        distances, energies = _measure_distances(references[_LUMINANCE], vectors[:, _IS_LUMINANCE])
        chroma = _measure_distances(references[_CHROMA], vectors[:, ~_IS_LUMINANCE])
        has_color = ~_is_monochrome_trial(references, probe)
        scores = -0.5 * np.log((distances + has_color[:, None] * chroma[0]).min(axis=1) + 0.01)
        if _CENTER in state:  # two faces near the population's mean are close by chance
            ratios = (energies + chroma[1]).mean(axis=1) / (2 * state[_TYPICAL_ENERGY])
            scores += 0.5 * np.log(ratios.clip(0.1, 1)) * has_color
        is_comparable = (references[_HAS_FACE] > 0) & (has_color | (_CENTER in state))
        return np.where(is_comparable, scores, np.nan)[None]

    def compute_trial_quality(
        self, references: Tensors, reference_quality: np.ndarray, probe: ExpertFeatures
    ) -> np.ndarray:
        quality = super().compute_trial_quality(references, reference_quality, probe)
        is_monochrome = _is_monochrome_trial(references, probe) & (_DESCRIPTORS in probe.tensors)
        return np.column_stack([quality, is_monochrome])

    def estimate_failure_rates(self, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        asymmetries = np.maximum(references[_ASYMMETRY], probe.tensors.get(_ASYMMETRY, 0))
        return np.interp(asymmetries, ASYMMETRY_RANGE, (MIN_FAILURE_RATE, MAX_FAILURE_RATE))

    def estimate_z_margins(
        self,
        state: Tensors,
        references: Tensors,
        reference_quality: np.ndarray,
        probe: ExpertFeatures,
    ) -> np.ndarray | float:
        if _CENTER not in state or _DESCRIPTORS not in probe.tensors:
            return 0.0
        energies = sum(np.einsum("pd,pd->p", *[references[k]] * 2) for k in (_LUMINANCE, _CHROMA))
        probe_energy = (probe.tensors[_DESCRIPTORS][0].astype(np.float32) ** 2).sum()
        ratios = np.minimum(energies, probe_energy) / state[_TYPICAL_ENERGY]
        return np.interp(ratios, ATYPICAL_ENERGY_RANGE, (0, ATYPICAL_Z_MARGIN))

    def create_compact_template(self, reference: Tensors) -> Tensors:
        # Mouth crops are rare, so the full descriptor gets most of the buckets.
        half = COMPACT_TEMPLATE_DIMENSION // 2
        widths = {_LUMINANCE: 2 * half, _CHROMA: half, _LIPS_ONLY: half}
        return {
            key: apply_count_sketch(values, widths[key]) if key in widths else values
            for key, values in sorted(reference.items())
        }


def _measure_distances(templates: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distances (P, N) from `vectors` (N, D), and the pairs' summed energies."""
    vectors = np.array([apply_count_sketch(vector, templates.shape[1]) for vector in vectors])
    energies = np.einsum("pd,pd->p", templates, templates)[:, None] + (vectors**2).sum(axis=1)
    return np.maximum(energies - 2 * templates @ vectors.T, 0), energies


def _is_monochrome_trial(references: Tensors, probe: ExpertFeatures) -> np.ndarray:
    return (references[_IS_MONOCHROME] > 0) | bool(probe.tensors.get(_IS_MONOCHROME))


def _get_lips_only(clip: ExpertFeatures) -> np.ndarray:
    """Format 1 stores the vector before the count sketch."""
    vector = clip.tensors[_LIPS_ONLY].astype(np.float32)
    return apply_count_sketch(vector, COMPACT_TEMPLATE_DIMENSION)


def _average_descriptors(clips: Sequence[Tensors]) -> np.ndarray:
    means = [tensors[_DESCRIPTORS].mean(axis=0, dtype=np.float32) for tensors in clips]
    return np.mean(means or [np.zeros(len(_IS_LUMINANCE), np.float32)], axis=0).astype(np.float16)


def _mirror_patches(patches: np.ndarray) -> np.ndarray:
    """Mirror (T, 64, 64, 3) about column 32, the center of the mouth."""
    return patches[:, :, np.minimum(np.arange(64, 0, -1), 63)]


def _describe_patches(patches: np.ndarray) -> np.ndarray:
    return np.concatenate(compute_texture_descriptors(patches))


def _describe_augmented(patches: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Describe a few patches with a random pose, illumination, blur and compression."""
    patches = patches[rng.permutation(len(patches))[:MAX_AUGMENTED_PATCHES]]
    image = np.concatenate(augment_patches(patches, rng))
    parameters = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*JPEG_QUALITY_RANGE))]
    if rng.random() < 0.3:
        encoded = cv2.imencode(".jpg", image, parameters)[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return compute_texture_descriptors(image.reshape(patches.shape))


def _project_descriptors(state: Tensors, vectors: np.ndarray, is_monochrome: bool) -> np.ndarray:
    """Scale, center and apply the NAP. Missing chroma is imputed with the population's mean."""
    centered = vectors * state[_SCALE] - state.get(_CENTER, 0)
    return apply_nap(centered * _IS_LUMINANCE if is_monochrome else centered, state[_NAP])
