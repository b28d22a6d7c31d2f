"""A person enrolled with video must be visible, or hiding would disable the other checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from talkprint.core.results import Check
from talkprint.core.tensors import subsample_uniformly
from talkprint.core.types import Modality
from talkprint.features import ClipFeatures, Stream
from talkprint.features.mouth_motion import measure_periphery_motion

MAX_FRAME_PAIRS = 12


@dataclass(frozen=True)
class PresenceConfig:
    min_periphery_motion: float = 0.07
    """Below it, the face around the lips is frozen, as in a photograph with a hole."""
    min_voice_llr: float = 4.6
    """What a frozen face requires of the voice alone (100:1). The lip expert cannot replace it,
    because its image includes the photograph's nose and chin."""


def measure_periphery(mouth_frames: Stream, times: np.ndarray) -> float:
    """Return the median motion around the lips of `mouth_frames` at `times` (N,), N >= 1."""
    motion = measure_periphery_motion(mouth_frames, subsample_uniformly(times, MAX_FRAME_PAIRS))
    return float(np.median(motion))


def check_frozen_face(motion: float, voice_llr: float, config: PresenceConfig) -> Check | None:
    """Return an objection if the face may be a photograph around another person's lips."""
    if motion >= config.min_periphery_motion or voice_llr >= config.min_voice_llr:
        return None
    reason = "only the lips move, and the voice matches weakly: uncover the face and speak longer"
    return Check("unsure", motion, reason)


def check_presence(features: ClipFeatures, video_llrs: Sequence[float] | None) -> Check:
    """`video_llrs` are those of the experts that scored the video, or None without a claim."""
    if cause := features.failures.get(Modality.VIDEO):
        return Check("fail", reason=f"{cause.message}: face the camera, or verify by voice only")
    if video_llrs is not None and not video_llrs:  # or anyone's lips would pass
        return Check("unsure", reason="the enrollment shows another view: show the same view")
    if video_llrs and features.quality.is_mouth_crop and max(video_llrs) < 0:
        return Check("unsure", reason="the mouth alone does not match: show the whole face")
    return Check("pass", features.quality.lip_quality)
