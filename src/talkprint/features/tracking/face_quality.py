"""The quality of a face crop for recognition."""

import cv2
import numpy as np

from talkprint.features.tracking.alignment import EYE_ALIGNER, estimate_view
from talkprint.features.tracking.landmarks import FACE_CROP
from talkprint.features.tracking.pose import EYE_DISTANCE_UNITS, Pose
from talkprint.features.tracking.tracklets import FaceCrop
from talkprint.features.video.face_crops import LARGE_FACE_PIXELS
from talkprint.media import VideoFrame

_FACE_REGION = np.s_[28:104, 28:84]
_SHARP_DETAIL_RATIO = 0.55


def extract_face_crop(
    frame: VideoFrame, eyes: Pose, crop_pose: Pose, min_confidence: float
) -> FaceCrop:
    """Crop a face. Its quality is the product of frontalness, size, sharpness and confidence.

    Args:
        frame: The frame.
        eyes: The eye aligner's pose, at which yaw and confidence are estimated.
        crop_pose: The eye pose of the crop, which a detector's landmarks may refine.
        min_confidence: A lower bound on the confidence, from a detector.
    """
    pixels = FACE_CROP.crop_frame(frame, crop_pose)
    features = EYE_ALIGNER.extract_features(frame, [eyes])
    frontalness = np.cos(estimate_view(features)[0, 0]) ** 2
    size = min(EYE_DISTANCE_UNITS * abs(eyes.unit) / LARGE_FACE_PIXELS, 1)
    confidence = max(
        0.5 + 0.5 * np.tanh(EYE_ALIGNER.compute_logits(features)[0] / 4), min_confidence
    )
    quality = frontalness * size * _measure_sharpness(pixels) * confidence
    return FaceCrop(frame.time, pixels, float(quality))


def _measure_sharpness(pixels: np.ndarray) -> float:
    """Return from 0 to 1 the ratio of fine to coarse detail, which is invariant to contrast."""
    gray = cv2.cvtColor(pixels[_FACE_REGION], cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, medium, coarse = (cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2))
    ratio = np.abs(fine - medium).mean() / (np.abs(medium - coarse).mean() + 0.1)
    return min(float(ratio) / _SHARP_DETAIL_RATIO, 1) ** 2
