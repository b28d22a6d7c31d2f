"""The recognition pipeline: from clips and references to decisions, with no storage."""

from talkprint.pad.prompt import DEFAULT_DIGIT_COUNT, random_prompt
from talkprint.recognition.config import DecisionConfig, EnrollmentConfig, SystemConfig
from talkprint.recognition.pipeline import RecognitionPipeline
from talkprint.recognition.probe import ProbeFeatures
from talkprint.recognition.references import ReferenceSet

__all__ = [
    "DEFAULT_DIGIT_COUNT",
    "DecisionConfig",
    "EnrollmentConfig",
    "ProbeFeatures",
    "RecognitionPipeline",
    "ReferenceSet",
    "SystemConfig",
    "random_prompt",
]
