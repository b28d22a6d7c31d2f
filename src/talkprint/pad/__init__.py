"""Presentation attack detection (PAD). It receives scores as values. See docs/threats.md."""

from talkprint.pad.detector import Claim, PadConfig, PadFeatures, extract_pad_features, run_checks
from talkprint.pad.prompt import random_prompt

__all__ = [
    "Claim",
    "PadConfig",
    "PadFeatures",
    "extract_pad_features",
    "random_prompt",
    "run_checks",
]
