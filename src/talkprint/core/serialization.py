"""JSON forms of the shared types. The keys are released, so each is written out."""

from collections.abc import Mapping
from typing import Any

from talkprint.core.types import Failures, Modality, QualityMeasures

_QUALITY_FIELDS = {
    "speech_seconds": "speech_seconds",
    "snr": "snr_db",
    "faces": "face_count",
    "lip_seconds": "lip_seconds",
    "lip_quality": "lip_quality",
    "cropped": "is_mouth_crop",
    "eye_pixels": "eye_distance_pixels",
    "other_speaker_share": "other_speaker_share",
}
_MODALITY_KEYS = {Modality.AUDIO: "voice", Modality.VIDEO: "lips"}


def serialize_quality(quality: QualityMeasures) -> dict[str, float]:
    """Return the `measures` object, which omits what was not measured."""
    values = {key: getattr(quality, field) for key, field in _QUALITY_FIELDS.items()}
    return {k: float(v) if isinstance(v, bool) else v for k, v in values.items() if v is not None}


def deserialize_quality(measures: Mapping[str, float]) -> QualityMeasures:
    """Invert `serialize_quality`."""
    values: dict[str, Any] = {
        _QUALITY_FIELDS[key]: bool(value) if key == "cropped" else value
        for key, value in measures.items()
    }
    return QualityMeasures(**values)


def serialize_failures(failures: Failures) -> dict[str, str]:
    """Return the `missing` object: a message under "voice", "lips" or both."""
    return {_MODALITY_KEYS[modality]: cause.message for modality, cause in failures.items()}
