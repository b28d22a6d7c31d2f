"""Poses of faces and mouths: 2-D similarity transforms, as complex numbers x + iy.

Lengths on a face are in canonical units. One unit is one pixel of a mouth patch.
"""

from typing import NamedTuple

import numpy as np

from talkprint.media import VideoFrame

EYE_DISTANCE_UNITS = 56.0
"""Between the outer eye corners, in units."""
MOUTH_WIDTH_UNITS = 30.0
"""Between the corners of a typical mouth."""
EYES_TO_MOUTH_UNITS = 44j
_OVERLAP_DISTANCE_UNITS = 45


class Pose(NamedTuple):
    """Maps the point z, in units, to the frame pixel `origin + unit * z`."""

    origin: complex
    unit: complex

    def transform_point(self, point: complex) -> complex:
        return self.origin + self.unit * point

    def apply_offset(self, shift: complex, log_scale: complex = 0j) -> Pose:
        """Translate by `shift` units, then scale (real part) and roll (imaginary, radians)."""
        return Pose(self.transform_point(shift), self.unit * complex(np.exp(log_scale)))

    def compute_offset(self, target: Pose) -> tuple[complex, complex]:
        """Return the arguments of `apply_offset` that give `target`."""
        return (target.origin - self.origin) / self.unit, complex(np.log(target.unit / self.unit))

    def interpolate_to(self, target: Pose, fraction: float) -> Pose:
        return Pose(*(a + fraction * (b - a) for a, b in zip(self, target, strict=True)))

    def overlaps_any(self, others: list[Pose]) -> bool:
        """Return whether one of `others` is close enough to belong to the same face."""
        return any(
            abs(self.origin - other.origin)
            < _OVERLAP_DISTANCE_UNITS * max(abs(self.unit), abs(other.unit))
            for other in others
        )


class Window(NamedTuple):
    """A pixel grid attached to a pose: `spacing` units apart, with the first pixel at `corner`."""

    corner: complex
    spacing: float
    size: tuple[int, int]
    """Width and height, in pixels."""

    def build_frame_affine(self, pose: Pose) -> np.ndarray:
        """Return the affine (2, 3) from window pixels to frame pixels."""
        return build_affine(pose.transform_point(self.corner), pose.unit * self.spacing)

    def crop_frame(self, frame: VideoFrame, pose: Pose, *, gray: bool = False) -> np.ndarray:
        """Return the window's pixels at `pose`: uint8 RGB (H, W, 3), or (H, W) if `gray`."""
        return frame.crop(self.build_frame_affine(pose), self.size, gray)

    def build_grid(self) -> np.ndarray:
        """Return the position (H, W) of each pixel, in units."""
        width, height = self.size
        return self.corner + self.spacing * (np.arange(width) + 1j * np.arange(height)[:, None])


PATCH_PIXELS = 64
MOUTH_PATCH = Window(-32 - 30j, 1.0, (PATCH_PIXELS, PATCH_PIXELS))


def build_affine(origin: complex | np.ndarray, unit: complex | np.ndarray) -> np.ndarray:
    """Return the matrix (2, 3), or matrices (T, 2, 3), of z -> origin + unit * z."""
    rows = np.array([[unit.real, -unit.imag, origin.real], [unit.imag, unit.real, origin.imag]])
    return rows if rows.ndim == 2 else np.ascontiguousarray(rows.transpose(2, 0, 1))
