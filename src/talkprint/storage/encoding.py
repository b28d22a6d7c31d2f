"""The one place where gallery blobs are encoded. Every stored key is written out here.

A blob is a set of tensor groups. An expert's own tensors are under `expert.NAME` and what the
pipeline adds is under `metadata.NAME`, so no expert name or tensor name is reserved.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from talkprint.core.templates import (
    Adaptation,
    EnrollmentFeatures,
    ExpertFeatures,
    ExpertReference,
    Reference,
)
from talkprint.core.tensors import (
    CorruptDataError,
    TensorGroups,
    add_prefix,
    decode_json,
    deserialize_tensors,
    encode_json,
    select_prefix,
    serialize_tensors,
)

# Reading the compact templates is most of the time of a large gallery's first search.
_COMPACT_TEMPLATE_DTYPE = np.dtype("<f2")


def encode_enrollment_features(features: EnrollmentFeatures) -> bytes:
    groups = _encode_expert_features(features.experts)
    groups["teaching"] = features.teaching
    for index, experts in enumerate(features.augmented.values()):
        groups |= add_prefix(f"augmented.{index}", _encode_expert_features(experts))
    groups["augmentation"] = {"snrs_db": np.array(list(features.augmented), float)}
    return serialize_tensors(groups)


def decode_enrollment_features(data: bytes) -> EnrollmentFeatures:
    groups = deserialize_tensors(data)
    augmented = {
        snr_db: _decode_expert_features(select_prefix(f"augmented.{index}", groups))
        for index, snr_db in enumerate(groups["augmentation"]["snrs_db"].tolist())
    }
    return EnrollmentFeatures(
        _decode_expert_features(groups),
        augmented,
        groups.get("teaching", {}),
    )


def encode_reference(reference: Reference, person_name: str) -> bytes:
    """The blob names its person, because one flipped bit in a row id could swap two people."""
    groups = {"person": {"name": encode_json(person_name)}}
    for name, expert in reference.experts.items():
        groups[f"expert.{name}"] = expert.tensors
        groups[f"metadata.{name}"] = {"quality": expert.quality}
    return serialize_tensors(groups)


def decode_reference(data: bytes, person_name: str) -> Reference:
    groups = deserialize_tensors(data)
    if decode_json(groups["person"]["name"]) != person_name:
        raise CorruptDataError("a reference belongs to another person")
    experts = {
        name: ExpertReference(groups[f"expert.{name}"], metadata["quality"])
        for name, metadata in select_prefix("metadata", groups).items()
    }
    return Reference(experts)


def encode_adaptation(adaptation: Adaptation) -> bytes:
    return serialize_tensors(
        add_prefix("expert", adaptation.experts)
        | {"fusion": adaptation.fusion, "vocabulary": adaptation.vocabulary}
    )


def decode_adaptation(data: bytes) -> Adaptation:
    groups = deserialize_tensors(data)
    return Adaptation(
        select_prefix("expert", groups), groups.get("fusion", {}), groups.get("vocabulary", {})
    )


def encode_compact_template(template: np.ndarray) -> bytes:
    return template.astype(_COMPACT_TEMPLATE_DTYPE).tobytes()


def decode_compact_templates(blobs: Sequence[bytes]) -> np.ndarray:
    """Return float32 (P, D) for P blobs."""
    sizes = {len(blob) for blob in blobs} or {0}
    dimension, remainder = divmod(max(sizes), _COMPACT_TEMPLATE_DTYPE.itemsize)
    if len(sizes) > 1 or remainder:
        raise CorruptDataError(f"compact templates have sizes {sorted(sizes)}")
    templates = np.frombuffer(b"".join(blobs), _COMPACT_TEMPLATE_DTYPE).astype(np.float32)
    if not np.isfinite(templates).all():
        raise CorruptDataError("a compact template is not finite")
    return templates.reshape(len(blobs), dimension)


def _encode_expert_features(experts: Mapping[str, ExpertFeatures]) -> TensorGroups:
    groups = {}
    for name, features in experts.items():
        groups[f"expert.{name}"] = features.tensors
        groups[f"metadata.{name}"] = {
            "duration": np.array(features.duration),
            "quality": features.quality,
            "window_quality": features.window_quality,
        }
    return groups


def _decode_expert_features(groups: TensorGroups) -> dict[str, ExpertFeatures]:
    return {
        name: ExpertFeatures(
            groups[f"expert.{name}"],
            float(metadata["duration"]),
            metadata["quality"],
            metadata["window_quality"],
        )
        for name, metadata in select_prefix("metadata", groups).items()
    }
