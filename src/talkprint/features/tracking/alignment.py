"""Cascaded regression from HOG features to the pose of the eyes or the mouth.

scripts/train_lip_tracker.py fits the weights.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from talkprint.features.tracking.pose import Pose, Window
from talkprint.media import VideoFrame

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
COARSE, MEDIUM, FINE = range(3)
"""The stages of a cascade, by the size of the pose error that they correct."""
HOG_CELL_PIXELS, HOG_BIN_COUNT = 4, 8
_HOG_BATCH_SIZE = 8  # fits in the CPU cache
_BIN_ANGLES = np.arange(HOG_BIN_COUNT) * 2 * np.pi / HOG_BIN_COUNT
# A row's product with (dx, dy, magnitude) is positive within 55 degrees of the bin's angle.
_BIN_FILTERS = np.stack(
    [np.cos(_BIN_ANGLES), np.sin(_BIN_ANGLES), np.full(HOG_BIN_COUNT, -0.57)], 1
).astype(np.float32)


def compute_hog(windows: np.ndarray) -> np.ndarray:
    """Return contrast-normalized histograms of oriented gradients of gray windows (N, H, W).

    The shape is (N, bins * H / cell * W / cell).
    """
    count, height, width = windows.shape
    if count > _HOG_BATCH_SIZE:
        starts = range(0, count, _HOG_BATCH_SIZE)
        return np.vstack([compute_hog(windows[i : i + _HOG_BATCH_SIZE]) for i in starts])
    stacked = windows.reshape(-1, width).astype(np.float32)
    gradient = np.empty((3, count, height, width), np.float32)
    dx, dy, magnitude = gradient.reshape(3, -1, width)
    cv2.Sobel(stacked, cv2.CV_32F, 1, 0, dx, ksize=1)
    cv2.Sobel(stacked, cv2.CV_32F, 0, 1, dy, ksize=1)
    gradient[1, :, 0] = gradient[1, :, -1] = 0  # these rows span two windows of the stack
    np.sqrt(dx * dx + dy * dy, out=magnitude)  # cv2.magnitude's rounding depends on alignment
    votes = _BIN_FILTERS @ gradient.reshape(3, -1)
    np.maximum(votes, 0, out=votes)
    columns = votes.reshape(-1, width) @ _build_pooling_matrix(width).T
    cells = _build_pooling_matrix(height) @ columns.reshape(HOG_BIN_COUNT, count, height, -1)
    energy = cells.sum(0)
    cells /= energy + energy.mean((1, 2), keepdims=True) + 0.05
    return np.sqrt(cells).transpose(1, 0, 2, 3).reshape(count, -1)


@cache
def _build_pooling_matrix(pixel_count: int) -> np.ndarray:
    """Return triangular weights (cells, pixels)."""
    centers = (np.arange(pixel_count // HOG_CELL_PIXELS) + 0.5) * HOG_CELL_PIXELS - 0.5
    distance = np.abs(np.arange(pixel_count) - centers[:, None]) / HOG_CELL_PIXELS
    return (np.maximum(1 - distance, 0) / HOG_CELL_PIXELS).astype(np.float32)


@cache
def load_weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS_PATH) as archive:
        return {name: archive[name].astype(np.float32) for name in archive}


def run_model(name: str, features: np.ndarray) -> np.ndarray:
    """Apply the perceptron `name`, which has one hidden layer, to features (N, D)."""
    weights = load_weights()
    hidden = (features - weights[f"{name}_mean"]) @ weights[f"{name}_hidden"]
    hidden = np.maximum(hidden + weights[f"{name}_hidden_bias"], 0)
    return hidden @ weights[f"{name}_output"] + weights[f"{name}_output_bias"]


def estimate_view(eye_features: np.ndarray) -> np.ndarray:
    """Return (N, 2) from the eye aligner's features (N, D): yaw in radians, and log aspect ratio.

    Yaw is positive toward the right of the frame, and the log aspect ratio for a face too wide.
    """
    return run_model("view", eye_features)


@dataclass(frozen=True)
class Aligner:
    """The regression cascade and the classifier of one target, the eyes or the mouth."""

    name: str
    window: Window

    def extract_features(self, frame: VideoFrame, poses: list[Pose]) -> np.ndarray:
        """Return the HOG features (N, D) of the window at each pose."""
        return compute_hog(np.stack([self.window.crop_frame(frame, p, gray=True) for p in poses]))

    def refine_poses(self, features: np.ndarray, poses: list[Pose], stage: int) -> list[Pose]:
        """Correct each pose by the offset that `stage` predicts from its features (N, D)."""
        offsets = run_model(f"{self.name}_{stage}", features).view(np.complex64).tolist()
        return [pose.apply_offset(*offset) for pose, offset in zip(poses, offsets, strict=True)]

    def align_poses(
        self, frame: VideoFrame, poses: list[Pose], stages: tuple[int, ...]
    ) -> list[Pose]:
        for stage in stages:
            poses = self.refine_poses(self.extract_features(frame, poses), poses, stage)
        return poses

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """Return the log odds (N,) that each window is aligned with the target."""
        return run_model(f"{self.name}_classifier", features)[:, 0]

    def score_poses(self, frame: VideoFrame, poses: list[Pose]) -> np.ndarray:
        """Return `compute_logits` (N,) of the window at each pose."""
        return self.compute_logits(self.extract_features(frame, poses))


EYE_ALIGNER = Aligner("eyes", Window(-39 - 21j, 2.0, (40, 36)))
"""The origin is midway between the outer eye corners. The window spans the brows to the lips."""
MOUTH_ALIGNER = Aligner("mouth", Window(-23.75 - 21.75j, 1.5, (32, 32)))
"""The origin is the center of the lips. The scale makes the mouth MOUTH_WIDTH_UNITS wide."""
