"""Tracklets: the stabilized mouth patches of one face over consecutive frames."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from talkprint.features.tracking.pose import MOUTH_PATCH, Pose, Window, build_affine
from talkprint.media import VideoFrame

# Frames are too large to buffer, so a padded patch is kept until the smoothed pose is known.
_PADDED_PATCH = Window(MOUTH_PATCH.corner - 3 - 3j, 1.0, (70, 70))
_POSITION_SIGMA_SECONDS, _SCALE_SIGMA_SECONDS = 1.0, 2.0
_FACE_CENTER_UNITS, _FACE_SIZE_UNITS = -26j, (84, 108)  # relative to the mouth


class FaceCrop(NamedTuple):
    time: float
    pixels: np.ndarray
    """(112, 112, 3) RGB uint8, aligned for a face embedder."""
    quality: float
    """From 0 to 1."""


@dataclass(frozen=True)
class MouthTracklet:
    """Consecutive patches of one mouth: level, centered on (32, 30), eye corners 56 px apart."""

    track_id: int
    """The same for the same face throughout a clip."""
    times: np.ndarray
    """(T,) seconds."""
    patches: np.ndarray
    """(T, 64, 64, 3) RGB uint8."""
    patch_to_frame: np.ndarray
    """(T, 2, 3): the affine from patch pixels to the pixels of the displayed frame."""
    cropped: bool
    """Whether the frames show no face, so that the scale comes from the mouth's width."""
    face_crops: tuple[FaceCrop, ...] = ()

    def compute_boxes(self) -> np.ndarray:
        """Return the face's boxes (T, 4): x, y, width and height, which may exceed the frame."""
        center = -MOUTH_PATCH.corner + (0 if self.cropped else _FACE_CENTER_UNITS)
        size = MOUTH_PATCH.size if self.cropped else _FACE_SIZE_UNITS
        sizes = np.linalg.norm(self.patch_to_frame[:, :, :2] * size, axis=2)
        centers = self.patch_to_frame @ (center.real, center.imag, 1)
        return np.hstack([centers - sizes / 2, sizes]).astype(np.float32)


class TrackletBuilder:
    """Fuses two pose estimates: template motion, which drifts, and alignments, which are noisy."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.face_crops: list[FaceCrop] = []
        self._padded_patches: list[np.ndarray] = []
        self._poses: list[Pose] = []
        self._alignments: list[tuple[int, Pose, Pose]] = []

    def add_frame(self, frame: VideoFrame, pose: Pose) -> None:
        self.times.append(frame.time)
        self._padded_patches.append(_PADDED_PATCH.crop_frame(frame, pose))
        self._poses.append(pose)

    def add_alignment(self, aligned_pose: Pose, resumed_pose: Pose) -> None:
        """Record the last frame's aligned pose, and the pose from which tracking resumes."""
        self._alignments.append((len(self.times) - 1, aligned_pose, resumed_pose))

    def build_tracklet(self, track_id: int, *, cropped: bool) -> MouthTracklet:
        times, poses = np.array(self.times), np.array(self._poses)
        origins, log_units = self._smooth_poses(times, _linearize_poses(poses)).T
        units = np.exp(log_units)
        corners = origins + units * MOUTH_PATCH.corner
        to_padded = build_affine(
            (corners - poses[:, 0]) / poses[:, 1] - _PADDED_PATCH.corner, units / poses[:, 1]
        )
        patches = np.empty((len(times), *MOUTH_PATCH.size, 3), np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for padded, matrix, patch in zip(self._padded_patches, to_padded, patches, strict=True):
            cv2.warpAffine(padded, matrix, MOUTH_PATCH.size, patch, flags, cv2.BORDER_REPLICATE)
        to_frame = build_affine(corners, units)
        return MouthTracklet(track_id, times, patches, to_frame, cropped, tuple(self.face_crops))

    def _smooth_poses(self, times: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the motion (T, 2) plus a kernel regression of its offset from the alignments."""
        indices, aligned, resumed = map(np.array, zip(*self._alignments, strict=True))
        corrections = np.zeros((len(times) + 1, 2), complex)
        corrections[indices + 1] = _linearize_poses(resumed) - poses[indices]
        motion = poses - corrections[:-1].cumsum(0)
        sigmas = _POSITION_SIGMA_SECONDS, _SCALE_SIGMA_SECONDS
        distances = (times[:, None] - times[indices])[..., None] / sigmas
        weights = np.exp(-0.5 * distances**2) + 1e-12
        offsets = _linearize_poses(aligned) - motion[indices]
        return motion + (weights * offsets).sum(1) / weights.sum(1)


def _linearize_poses(poses: np.ndarray) -> np.ndarray:
    """Return poses (N, 2) as origin and log unit, which can be added and averaged."""
    return np.stack([poses[:, 0], np.log(poses[:, 1])], 1)
