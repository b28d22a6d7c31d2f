"""Five-point face detections, and the aligned face crops that embedders take.

A detector network also finds faces that are masked, very small or have the eyes covered.
"""

from typing import NamedTuple

import numpy as np

from talkprint.features.tracking.detection import MEDIUM_FACE_SCAN, SMALL_FACE_SCAN, scan_frame
from talkprint.features.tracking.pose import EYE_DISTANCE_UNITS, EYES_TO_MOUTH_UNITS, Pose, Window
from talkprint.inference.front_ends import FACE_CROP_PIXELS, FACE_LANDMARKS
from talkprint.inference.protocols import FaceDetector
from talkprint.media import VideoFrame
from talkprint.media.video_frame import build_scaling_matrix

_CROP_EYES, _CROP_MOUTH = FACE_LANDMARKS[:2].mean(), FACE_LANDMARKS[3:].mean()
_CROP_SPACING_UNITS = abs(EYES_TO_MOUTH_UNITS) / abs(_CROP_MOUTH - _CROP_EYES)
FACE_CROP = Window(
    -_CROP_EYES * _CROP_SPACING_UNITS, _CROP_SPACING_UNITS, (FACE_CROP_PIXELS, FACE_CROP_PIXELS)
)
"""The input of a face embedder, relative to the eye pose."""
# The frame is resized to the area of a square with each side in turn, until faces are detected
# and none is so small that others like it may have been missed.
_INPUT_SIDES_PIXELS, _MIN_EYE_DISTANCE_PIXELS = (160, 416), 16


class Detection(NamedTuple):
    pose: Pose
    """Of the eyes."""
    confidence: float


def detect_faces(frame: VideoFrame, detector: FaceDetector | None) -> list[Detection]:
    """Return the faces in `frame`, largest first. With no `detector`, use the Haar cascade."""
    if detector is None:
        poses = scan_frame(frame, MEDIUM_FACE_SCAN, []) or scan_frame(frame, SMALL_FACE_SCAN, [])
        return [Detection(pose, 1.0) for pose in poses]
    for side in _INPUT_SIDES_PIXELS:
        scale = max(np.sqrt(frame.width * frame.height) / side, 0.01)
        width, height = (max(32, round(length / scale)) for length in (frame.width, frame.height))
        landmarks, confidences = detector.detect_faces(
            frame.crop(build_scaling_matrix(scale, scale)[:2], (width, height))
        )
        poses = [fit_eye_pose((points + 0.5 + 0.5j) * scale - 0.5 - 0.5j) for points in landmarks]
        eye_distance = (
            EYE_DISTANCE_UNITS * min((abs(pose.unit) for pose in poses), default=0) / scale
        )
        if eye_distance >= _MIN_EYE_DISTANCE_PIXELS or scale <= 1:
            break
    detections = map(Detection, poses, confidences.tolist(), strict=True)
    return sorted((d for d in detections if d.pose.unit), key=lambda d: -abs(d.pose.unit))


def fit_eye_pose(landmarks: np.ndarray) -> Pose:
    """Return the least-squares similarity from FACE_LANDMARKS to complex `landmarks` (5,)."""
    template = FACE_CROP.corner + FACE_CROP.spacing * FACE_LANDMARKS
    centered = template - template.mean()
    unit = np.vdot(centered, landmarks) / np.vdot(centered, centered)
    return Pose(complex(landmarks.mean() - unit * template.mean()), complex(unit))
