"""Appearance models of a tracked face: a template for motion, a descriptor for association."""

from typing import NamedTuple

import cv2
import numpy as np

from talkprint.features.tracking.alignment import (
    EYE_ALIGNER,
    HOG_BIN_COUNT,
    HOG_CELL_PIXELS,
    load_weights,
)
from talkprint.features.tracking.pose import Pose, Window
from talkprint.media import VideoFrame

_SEARCH_RADIUS_PIXELS = 7  # the largest displacement between two keyframes
_TEMPLATE_WINDOW = Window(-29 - 56j, 2.0, (30, 22))
_SEARCH_WINDOW = Window(
    _TEMPLATE_WINDOW.corner - _SEARCH_RADIUS_PIXELS * _TEMPLATE_WINDOW.spacing * (1 + 1j),
    _TEMPLATE_WINDOW.spacing,
    (
        _TEMPLATE_WINDOW.size[0] + 2 * _SEARCH_RADIUS_PIXELS,
        _TEMPLATE_WINDOW.size[1] + 2 * _SEARCH_RADIUS_PIXELS,
    ),
)
_TEMPLATE_GRID = _TEMPLATE_WINDOW.build_grid()
_MIN_GAIN = 0.2
_LOG_OFFSET_LEVELS = 30  # added before a log, to limit the effect of noise in dark pixels
_CHEEK_WINDOW = Window(-21 + 6j, 2.0, (22, 6))
_UPPER_FACE_CELL_ROWS = 6


class HeadTemplate:
    """The eyes and nose above a mouth pose. The jaw is excluded because it moves in speech."""

    def __init__(self, frame: VideoFrame, pose: Pose) -> None:
        self._image = _TEMPLATE_WINDOW.crop_frame(frame, pose, gray=True).astype(np.float32)
        self._brightness = cv2.mean(self._image)[0] + _LOG_OFFSET_LEVELS
        scale = 1 / (8 * _TEMPLATE_WINDOW.spacing)
        dx = cv2.Sobel(self._image, cv2.CV_32F, 1, 0, scale=scale)
        dy = cv2.Sobel(self._image, cv2.CV_32F, 0, 1, scale=scale)
        radial = (dx + 1j * dy) * _TEMPLATE_GRID.conj()
        # The image's derivatives by translation, scale, roll, gain and bias.
        derivatives = [dx, dy, radial.real, radial.imag, self._image, np.ones_like(dx)]
        jacobian = np.reshape(derivatives, (6, -1))
        self._pseudoinverse = np.linalg.solve(jacobian @ jacobian.T + np.eye(6), jacobian)[:5]

    def match_frame(self, frame: VideoFrame, pose: Pose) -> tuple[Pose, float]:
        """Return the pose near `pose` at which the template matches, and the match score.

        The score is the normalized correlation, minus a penalty for a change in brightness.
        """
        region = _SEARCH_WINDOW.crop_frame(frame, pose, gray=True).astype(np.float32)
        correlations = cv2.matchTemplate(region, self._image, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
        height, width = self._image.shape
        matched = region[y : y + height, x : x + width]
        # One Lucas-Kanade step adds the subpixel translation, the scale and the roll.
        *update, gain = self._pseudoinverse @ matched.ravel()
        if gain < _MIN_GAIN:
            return pose, 0.0
        dx, dy, log_scale, roll = np.array(update) / -gain
        brightness = cv2.mean(matched)[0] + _LOG_OFFSET_LEVELS
        penalty = 0.5 * abs(np.log(brightness / self._brightness))
        shift = (complex(x, y) - _SEARCH_RADIUS_PIXELS * (1 + 1j)) * _TEMPLATE_WINDOW.spacing
        pose = pose.apply_offset(shift + complex(dx, dy), complex(log_scale, roll))
        return pose, correlation - penalty


class AppearanceDescriptor(NamedTuple):
    """Discriminative enough to detect a shot cut, but not to identify a person."""

    hog_residual: np.ndarray
    """The HOG features of the brows, eyes and nose, minus the mean face's at the same yaw."""
    log_color: np.ndarray
    """(3,): the log of the cheeks' mean red, green and blue."""

    def compute_similarity(self, other: AppearanceDescriptor) -> float:
        """Return about 1 for one face in the same light, and usually below 0.7 for two faces."""
        norms = np.linalg.norm(self.hog_residual) * np.linalg.norm(other.hog_residual)
        cosine = self.hog_residual @ other.hog_residual / norms
        return float(cosine - abs(self.log_color - other.log_color).max())

    def interpolate_to(self, other: AppearanceDescriptor, fraction: float) -> AppearanceDescriptor:
        pairs = zip(self, other, strict=True)
        return AppearanceDescriptor(*(a + fraction * (b - a) for a, b in pairs))


def compute_appearance(
    frame: VideoFrame, eyes: Pose, features: np.ndarray, yaw: float
) -> AppearanceDescriptor:
    """Describe the face at `eyes`, given the eye aligner's `features` (1, D) and its `yaw`."""
    mean_face = load_weights()["mean_face"]  # polynomial coefficients in yaw
    residual = features[0] - yaw ** np.arange(len(mean_face)) @ mean_face
    cells = residual.reshape(HOG_BIN_COUNT, -1, EYE_ALIGNER.window.size[0] // HOG_CELL_PIXELS)
    color = _CHEEK_WINDOW.crop_frame(frame, eyes).mean((0, 1))
    return AppearanceDescriptor(
        cells[:, :_UPPER_FACE_CELL_ROWS].ravel(), np.log(color + _LOG_OFFSET_LEVELS)
    )
