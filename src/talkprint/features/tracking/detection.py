"""The built-in face detector: Haar cascades propose boxes and the eye aligner verifies them."""

import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from cv2.data import haarcascades

from talkprint.features.tracking.alignment import COARSE, EYE_ALIGNER, FINE, MEDIUM
from talkprint.features.tracking.pose import Pose, build_affine
from talkprint.media import VideoFrame


class ScanConfig(NamedTuple):
    """One pass of the cascade over a resized frame."""

    side_pixels: int
    """The frame is resized to the area of a square with this side."""
    max_face_pixels: int
    """The widest face to detect in the resized frame. The narrowest is 20 pixels."""
    roll_radians: float = 0.0
    padding_pixels: int = 0
    """Added on every side, for a face that fills the frame."""
    yaw_sign: int = 0
    """0 for the frontal cascade; -1 or 1 for faces turned to the left or right of the frame."""


class Proposal(NamedTuple):
    """The approximate eye pose of a possible face."""

    pose: Pose
    votes: int
    """The number of cascade windows that support it."""


LARGE_FACE_SCAN = ScanConfig(56, 200)
MEDIUM_FACE_SCAN = ScanConfig(110, 200)
SMALL_FACE_SCAN = ScanConfig(190, 42)
ROLLED_SCANS = (ScanConfig(130, 200, 0.4, 8), ScanConfig(130, 200, -0.4, 8))
PROFILE_SCANS = tuple(ScanConfig(90, 200, 0, 8, yaw_sign) for yaw_sign in (-1, 1))
FALLBACK_SCANS = (
    ScanConfig(60, 200, padding_pixels=14),
    *PROFILE_SCANS,
    SMALL_FACE_SCAN,
    *ROLLED_SCANS,
    ScanConfig(500, 58),
    ScanConfig(220, 50, yaw_sign=-1),
    ScanConfig(220, 50, yaw_sign=1),
    ScanConfig(280, 50, 0.4),
    ScanConfig(280, 50, -0.4),
)
# A proposal is a face if its logit plus half of its votes exceeds _MIN_FACE_SCORE.
_MIN_FACE_SCORE, _MAX_VOTES = 6.0, 18
# For each cascade: the eyes' position as a fraction of the box, and the box's side in units.
_FRONTAL_BOX, _PROFILE_BOX = (0.5 + 0.39j, 100), (0.36 + 0.38j, 112)
_MAX_UPSCALING = 2.0
_MIN_FRAME_PIXELS = 16
_thread_state = threading.local()


def scan_frame(frame: VideoFrame, scan: ScanConfig, known_faces: list[Pose]) -> list[Pose]:
    """Return the eye poses of the faces that are not among `known_faces`, largest first."""
    if min(frame.width, frame.height) < _MIN_FRAME_PIXELS:
        return []
    image, image_pose = _prepare_image(frame, scan)
    for pose in known_faces:  # masked, because the cascade rejects flat areas at its first stage
        center = (pose.transform_point(8j) - image_pose.origin) / image_pose.unit
        radius = round(64 * abs(pose.unit / image_pose.unit))
        fill = int(np.median(image))
        cv2.circle(image, (round(center.real), round(center.imag)), radius, fill, cv2.FILLED)
    max_size = (scan.max_face_pixels,) * 2
    cascade = _get_cascade("profileface" if scan.yaw_sign else "frontalface_alt2")
    is_mirrored = scan.yaw_sign > 0  # the profile cascade detects faces turned to the left
    image = cv2.flip(image, 1) if is_mirrored else image
    boxes, votes = cascade.detectMultiScale2(image, 1.2, 2, maxSize=max_size)
    eye_position, box_units = _PROFILE_BOX if scan.yaw_sign else _FRONTAL_BOX
    proposals = []
    for (x, y, side, _), vote_count in zip(boxes, votes, strict=True):
        eyes = complex(x, y) + side * eye_position
        eyes = image_pose.transform_point(
            image.shape[1] - eyes.conjugate() if is_mirrored else eyes
        )
        proposals.append(Proposal(Pose(eyes, image_pose.unit * side / box_units), int(vote_count)))
    proposals.sort(key=lambda p: (-abs(p.pose.unit), p.pose.origin.real, p.pose.origin.imag))
    return verify_proposals(frame, proposals, known_faces)


def verify_proposals(
    frame: VideoFrame, proposals: list[Proposal], known_faces: list[Pose]
) -> list[Pose]:
    """Return the aligned eye poses of the proposals that are faces and not `known_faces`."""
    faces: list[Pose] = []
    for initial_pose, votes in proposals:
        stages = COARSE, COARSE, MEDIUM, MEDIUM, FINE
        [pose] = EYE_ALIGNER.align_poses(frame, [initial_pose], stages)
        score = EYE_ALIGNER.score_poses(frame, [pose])[0] + min(votes, _MAX_VOTES) / 2
        if score > _MIN_FACE_SCORE and not pose.overlaps_any(known_faces + faces):
            faces.append(pose)
    return faces


def _prepare_image(frame: VideoFrame, scan: ScanConfig) -> tuple[np.ndarray, Pose]:
    """Return the resized, brightened and rotated frame, and the map from its pixels to `frame`."""
    scale = min(scan.side_pixels / np.sqrt(frame.width * frame.height), _MAX_UPSCALING)
    resized = frame.grey(max(round(frame.width * scale), 1))
    height, width = resized.shape
    # The cascade skips windows of low contrast, so the levels are stretched first.
    levels = np.minimum(np.arange(256) / max(int(resized.max()), 32), 1)
    gamma = 0.5 if resized.mean() < 50 else 1
    brightened = cv2.LUT(resized, (255 * levels**gamma).astype(np.uint8))
    rotation = complex(np.exp(1j * scan.roll_radians))
    cosine, sine = abs(rotation.real), abs(rotation.imag)
    size = (
        round(width * cosine + height * sine) + 2 * scan.padding_pixels,
        round(height * cosine + width * sine) + 2 * scan.padding_pixels,
    )
    corner = (complex(width, height) - rotation * complex(*size)) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = build_affine(corner, rotation)
    image = cv2.warpAffine(brightened, matrix, size, None, flags, cv2.BORDER_REPLICATE)
    frame_scale = frame.width / width
    return image, Pose(corner * frame_scale, rotation * frame_scale)


def _get_cascade(name: str) -> cv2.CascadeClassifier:
    """Return this thread's cascade. A CascadeClassifier is not thread-safe."""
    if not hasattr(_thread_state, name):
        path = Path(haarcascades) / f"haarcascade_{name}.xml"
        setattr(_thread_state, name, cv2.CascadeClassifier(str(path)))
    return getattr(_thread_state, name)
