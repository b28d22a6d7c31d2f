"""Audio and video degradations, as transforms of the stream that `talkprint.media.read` yields."""

from talkprint.degradations.audio import Narrowband, NoAudio, Noise, Reverberation
from talkprint.degradations.base import Degradation
from talkprint.degradations.condition import CLEAN, Condition, parse_condition
from talkprint.degradations.faces import CoveredEyes, CoveredMouth, FaceMask, MouthCrop
from talkprint.degradations.noise_sources import Babble, NoiseFiles, WhiteNoise
from talkprint.degradations.video import (
    Blur,
    ColorCast,
    DimLight,
    DroppedFrames,
    LowResolution,
    NoVideo,
    StillImage,
)

__all__ = [
    "CLEAN",
    "Babble",
    "Blur",
    "ColorCast",
    "Condition",
    "CoveredEyes",
    "CoveredMouth",
    "Degradation",
    "DimLight",
    "DroppedFrames",
    "FaceMask",
    "LowResolution",
    "MouthCrop",
    "Narrowband",
    "NoAudio",
    "NoVideo",
    "Noise",
    "NoiseFiles",
    "Reverberation",
    "StillImage",
    "WhiteNoise",
    "parse_condition",
]
