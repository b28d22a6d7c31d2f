"""Geometric and chromatic features of lip contours, after Wu and after Wark."""

import cv2
import numpy as np

from talkprint.features.tracking.lips import sample_patches
from talkprint.features.tracking.pose import EYE_DISTANCE_UNITS

PROFILE_OFFSETS_PIXELS = np.linspace(-4.5, 4.5, 7)  # outward along a normal
LOG_OFFSET_LEVELS = 4  # added before a log, to limit the effect of noise in dark pixels


def compute_lip_geometry(outer: np.ndarray) -> np.ndarray:
    """Return Wu's width, upper height and lower height (T, 3), in eye distances.

    The heights of `outer` (T, 12, 2) are normal to the line through the corners, so all three
    values are invariant to roll.
    """
    points = outer[..., 0] + 1j * outer[..., 1]
    axis = points[:, 6] - points[:, 0]
    width = np.maximum(np.abs(axis), 1)
    distances = ((points - points[:, :1]) * axis.conj()[:, None]).imag / width[:, None]
    heights = -distances[:, 2:5].mean(axis=1), distances[:, 8:11].mean(axis=1)
    return np.column_stack([width, *heights]).astype(np.float32) / EYE_DISTANCE_UNITS


def compute_lip_opening(inner: np.ndarray) -> np.ndarray:
    """Return the gap between the lips (T,), in eye distances, from `inner` (T, 8, 2)."""
    return (inner[:, 5:8, 1] - inner[:, 1:4, 1]).mean(axis=1).astype(
        np.float32
    ) / EYE_DISTANCE_UNITS


def compute_color_profiles(patches: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Return Wark's color profiles (T, 12 * 7 * 3) along the normals of `outer` (T, 12, 2).

    They are logs minus each channel's mean over `patches` (T, 64, 64, 3), which removes the
    illuminant's intensity and color.
    """
    points = outer[..., 0] + 1j * outer[..., 1]
    tangents = np.roll(points, -1, axis=1) - np.roll(points, 1, axis=1)
    normals = -1j * tangents / np.maximum(np.abs(tangents), 1e-6)
    positions = points[..., None] + normals[..., None] * PROFILE_OFFSETS_PIXELS
    positions = positions.reshape(len(patches), -1)
    logs = np.log(sample_patches(patches, positions.real, positions.imag) + LOG_OFFSET_LEVELS)
    return (logs - cv2.mean(logs)[:3]).reshape(len(patches), -1).astype(np.float16)
