"""Close-ups, which show a mouth without a face: detection, and simulation from mouth patches."""

import numpy as np

from talkprint.features.tracking.alignment import COARSE, FINE, MEDIUM, MOUTH_ALIGNER
from talkprint.features.tracking.detection import Proposal, verify_proposals
from talkprint.features.tracking.pose import (
    EYES_TO_MOUTH_UNITS,
    MOUTH_PATCH,
    MOUTH_WIDTH_UNITS,
    Pose,
)
from talkprint.media import VideoFrame

_MIN_MOUTH_LOGIT = 3.0
# The initial poses: the mouth's width and its offset from the center, as fractions of the frame.
_INITIAL_WIDTHS = (0.25, 0.35, 0.5, 0.7)
_INITIAL_OFFSETS = (0, -0.14j, 0.14j, 0.26j, -0.14, 0.14)
_MARGIN_PIXELS = (15, 17), (8, 8), (0, 0)  # the part of a patch that a close-up does not show


def detect_mouth(frame: VideoFrame) -> Pose | None:
    """Return the pose of a large, level mouth near the center of `frame`, if there is one."""
    width, height = frame.width, frame.height
    poses = [
        Pose(
            complex((0.5 + offset.real) * width, (0.5 + offset.imag) * height),
            fraction * width / MOUTH_WIDTH_UNITS,
        )
        for fraction in _INITIAL_WIDTHS
        for offset in _INITIAL_OFFSETS
    ]
    poses = MOUTH_ALIGNER.align_poses(frame, poses, (COARSE, COARSE))
    poses = [poses[i] for i in np.argsort(-MOUTH_ALIGNER.score_poses(frame, poses))[:4]]
    poses = MOUTH_ALIGNER.align_poses(frame, poses, (COARSE, MEDIUM, MEDIUM, FINE))
    logits = MOUTH_ALIGNER.score_poses(frame, poses)
    origin, unit = best_pose = poses[logits.argmax()]
    is_large = 0.18 < abs(unit) * MOUTH_WIDTH_UNITS / width < 1.1
    is_central = abs(origin.real / width - 0.5) < 0.25 and 0.15 < origin.imag / height < 0.9
    is_level = abs(np.angle(unit)) < 0.45
    is_mouth = logits.max() > _MIN_MOUTH_LOGIT
    return best_pose if is_large and is_central and is_level and is_mouth else None


def detect_face_above_mouth(frame: VideoFrame, mouth: Pose) -> list[Pose]:
    """Return the eye pose, if any, of a face that the cascades missed although its mouth shows."""
    poses = [mouth.apply_offset(shift - EYES_TO_MOUTH_UNITS) for shift in (0, -10, 10)]
    faces = verify_proposals(
        frame, [Proposal(pose, 0) for pose in poses if pose.origin.imag > 0], []
    )
    return [eyes for eyes in faces if eyes.origin.imag > 0][:1]


def crop_to_lips(patches: np.ndarray) -> np.ndarray:
    """Return patches (T, 64, 64, 3) as a close-up gives them: scaled by the lips, no nose or chin.

    The margins are filled by replication.
    """
    frames = [VideoFrame.from_array(0, patch) for patch in patches]
    center = Pose(-MOUTH_PATCH.corner, 1)
    poses = [MOUTH_ALIGNER.align_poses(f, [center], (MEDIUM, FINE))[0] for f in frames[::2]]
    origin, unit = np.mean(poses, 0)
    (top, bottom), (left, right), _ = _MARGIN_PIXELS
    crops = (MOUTH_PATCH.crop_frame(frame, Pose(origin, abs(unit))) for frame in frames)
    return np.array([np.pad(c[top:-bottom, left:-right], _MARGIN_PIXELS, "edge") for c in crops])
