"""The movement check: the lips must deform. A photograph moves too, but as a plane."""

from dataclasses import dataclass

import numpy as np

from talkprint.core.results import Check
from talkprint.core.tensors import subsample_uniformly
from talkprint.features import Stream
from talkprint.features.mouth_motion import measure_mouth_motion

MAX_FRAME_PAIRS = 24


@dataclass(frozen=True)
class MovementConfig:
    """Thresholds on the deformation, which is about 2 in speech and 0.5 for a moving photograph."""

    pass_threshold: float = 1.15
    fail_threshold: float = 0.9


def measure_deformation(mouth_frames: Stream, times: np.ndarray) -> float:
    """Return the median deformation of `mouth_frames` (T, 32, 32) around `times` (N,), N >= 1."""
    motion = measure_mouth_motion(mouth_frames, subsample_uniformly(times, MAX_FRAME_PAIRS))
    return float(np.median(motion.values))


def check_movement(deformation: float, config: MovementConfig) -> Check:
    """Return the outcome for the result of `measure_deformation`."""
    if deformation >= config.pass_threshold:
        return Check("pass", deformation)
    if deformation < config.fail_threshold:
        return Check("fail", deformation, "the lips do not move as in speech")
    reason = "the lips barely move: speak clearly, near the camera, in good light"
    return Check("unsure", deformation, reason)
