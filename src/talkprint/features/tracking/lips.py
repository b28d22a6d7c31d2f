"""The chromatic-parametric lip tracker: polynomials through the edges of the lip color.

A regression from HOG features gives the initial contour, and Wark's red/green ratio refines it.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander

from talkprint.features.tracking.alignment import MOUTH_ALIGNER, compute_hog, run_model
from talkprint.features.tracking.pose import MOUTH_PATCH, MOUTH_WIDTH_UNITS, PATCH_PIXELS

OUTER_POINT_COUNT, LIP_POINT_COUNT = 12, 20
CENTER_POINT_INDICES = [0, 3, 6, 9]
"""The corners and the middle of each lip. Their mean is the center of the mouth."""
FACE_MESH_INDICES = [
    *(61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91),
    *(78, 81, 13, 311, 308, 402, 14, 178),
    *(33, 263),
]
"""The MediaPipe Face Mesh landmarks of the outer points, inner points and outer eye corners."""
_BATCH_SIZE = 256  # frames; bounds the memory
_WINDOW_PIXELS = MOUTH_ALIGNER.window.size[0]
_WINDOW_UNITS = round(_WINDOW_PIXELS * MOUTH_ALIGNER.window.spacing)

# Horizontal positions run from -1 at the left corner of the mouth to 1 at the right.
_COLUMN_POSITIONS = np.linspace(-0.7, 0.7, 9)
# For the upper and the lower edge: point indices from left to right, and the polynomial's degree.
_OUTER_EDGES = (([1, 2, 3, 4, 5], 4), ([11, 10, 9, 8, 7], 2))
_INNER_EDGES = (([13, 14, 15], 2), ([19, 18, 17], 2))

_RIDGE_PENALTY = 1e-4  # per degree; positions nearly coincide on the far side of a turned face

_SEARCH_RADIUS_PIXELS = 4  # on each side of an initial edge
_SEARCH_OFFSETS_PIXELS = np.arange(-_SEARCH_RADIUS_PIXELS + 0.5, _SEARCH_RADIUS_PIXELS)
_OUTWARD_SIGNS = np.array([-1.0, 1.0])[:, None]  # upper lip, lower lip
_MORPHOLOGY_KERNEL = np.ones((3, 1), np.uint8)  # along the lip, which may be two pixels thick
_RATIO_OFFSET_LEVELS = 8  # added to each channel, so that noise in shadows is not red
_SHADING_EXPONENT = 0.5
_FULL_WEIGHT_SEPARATION = 2.5  # between lip and skin, in standard deviations


@dataclass(frozen=True)
class LipContours:
    """Points in patch pixels, clockwise from the corner on the left of the image."""

    outer: np.ndarray
    """(T, 12, 2)."""
    inner: np.ndarray
    """(T, 8, 2)."""
    quality: np.ndarray
    """(T,): from 0, where no lips are visible, to 1."""


def track_lips(patches: np.ndarray) -> LipContours:
    """Estimate the lip contours in the RGB uint8 `patches` (T, 64, 64, 3) of one tracklet."""
    frame_count = len(patches)
    points, logits = np.empty((frame_count, LIP_POINT_COUNT, 2)), np.empty(frame_count)
    for indices in np.array_split(np.arange(frame_count), frame_count // _BATCH_SIZE + 1):
        if len(indices):
            batch = patches[indices[0] : indices[-1] + 1]
            initial_points, logits[indices] = _regress_points(batch)
            points[indices] = _refine_points(batch, initial_points)
    quality = 0.5 + 0.5 * np.tanh((logits + 1) / 3)
    return LipContours(points[:, :OUTER_POINT_COUNT], points[:, OUTER_POINT_COUNT:], quality)


def fit_polynomials(
    positions: np.ndarray, values: np.ndarray, degree: int, query_positions: np.ndarray
) -> np.ndarray:
    """Fit one least-squares polynomial per frame, and return its values (T, M).

    Args:
        positions: (T, K) or (K,), from -1 to 1.
        values: (T, K).
        degree: The polynomials' degree.
        query_positions: (T, M) or (M,).
    """
    basis = polyvander(positions, degree)
    gram = basis.mT @ basis + np.diag(_RIDGE_PENALTY * np.arange(degree + 1))
    coefficients = np.linalg.solve(gram, basis.mT @ values[..., None])
    return (polyvander(query_positions, degree) @ coefficients)[..., 0]


def find_color_edges(
    patches: np.ndarray, columns: np.ndarray, outer: np.ndarray, inner: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows at which the lip color ends above and below the mouth.

    Args:
        patches: (T, 64, 64, 3).
        columns: (T, K) x coordinates.
        outer: (T, 2, K) initial rows of the upper and lower outer edges.
        inner: (T, 2, K) initial rows of the inner edges.

    Returns:
        The outer edges (T, 2, K), and a weight (2,) from 0 to 1 for each lip's.
    """
    search_rows = outer[..., None] + _OUTWARD_SIGNS[..., None] * _SEARCH_OFFSETS_PIXELS
    lip_rows = 0.55 * outer + 0.45 * inner
    rows = np.concatenate([lip_rows[..., None], search_rows], -1)
    ratio = _sample_color_ratio(patches, columns, rows)
    lip, skin = ratio[..., 0], ratio[..., -1]

    # Each lip has its own range: the upper one is shaded and may border a mustache.
    lip_level, skin_level = (np.median(r, (0, 2))[:, None, None] for r in (lip, skin))
    contrast = np.maximum(lip_level - skin_level, 1e-3)
    mask = _denoise_mask(((ratio[..., 1:] - skin_level) / contrast - 0.55) / 0.8 + 0.5).clip(0, 1)
    # Teeth and shadow are not red, but lie within the outer edge.
    interior = ((inner[..., None] - search_rows) * _OUTWARD_SIGNS[..., None] + 1.5).clip(0, 1)
    extent = np.minimum.accumulate(np.maximum(mask, interior), -1).sum(-1) - _SEARCH_RADIUS_PIXELS

    separation = (lip - skin).mean((0, 2)) / ((lip - skin).std((0, 2)) + 0.02)
    return outer + _OUTWARD_SIGNS * extent, (separation / _FULL_WEIGHT_SEPARATION).clip(0, 1)


def sample_patches(patches: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the bilinear samples (T, N, 3) of patches (T, H, W, 3) at coordinates (T, N)."""
    frame_count, height, width, _ = patches.shape
    rows = y.clip(0, height - 1) + height * np.arange(frame_count)[:, None]
    maps = x.clip(0, width - 1).astype(np.float32), rows.astype(np.float32)
    return cv2.remap(patches.reshape(-1, width, 3), *maps, cv2.INTER_LINEAR).astype(np.float32)


def _regress_points(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lip points (T, 20, 2) and the mouth logits (T,), from luminance alone."""
    gray = cv2.cvtColor(patches.reshape(-1, PATCH_PIXELS, 3), cv2.COLOR_RGB2GRAY)
    gray = gray.reshape(patches.shape[:3])
    # The regression is best at the typical mouth width, so a few frames first give the scale.
    center = -np.array([MOUTH_PATCH.corner]).view(float)
    points, _ = _regress_in_window(gray[:: len(gray) // 8 + 1], center, _WINDOW_UNITS)
    mouth_width = np.median(points[:, 6, 0] - points[:, 0, 0])
    side = int(np.clip(round(_WINDOW_UNITS * mouth_width / MOUTH_WIDTH_UNITS), 40, 60))
    return _regress_in_window(gray, np.median(points[:, CENTER_POINT_INDICES].mean(1), 0), side)


def _regress_in_window(
    gray: np.ndarray, center: np.ndarray, side_pixels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Run the regression on a square of `side_pixels` around the mouth's `center` (2,)."""
    scale = side_pixels / _WINDOW_UNITS
    corner = np.array([MOUTH_ALIGNER.window.corner]).view(float)
    to_center = (side_pixels / _WINDOW_PIXELS - 1) / 2 - scale * corner
    left, top = np.clip(np.round(center - to_center), 0, PATCH_PIXELS - side_pixels).astype(int)
    squares = gray[:, top : top + side_pixels, left : left + side_pixels].reshape(-1, side_pixels)
    windows = cv2.resize(squares, (_WINDOW_PIXELS, _WINDOW_PIXELS * len(gray)))
    features = compute_hog(windows.reshape(-1, _WINDOW_PIXELS, _WINDOW_PIXELS))
    points = scale * run_model("lips", features).reshape(-1, LIP_POINT_COUNT, 2)
    return points + to_center + (left, top), MOUTH_ALIGNER.compute_logits(features)


def _refine_points(patches: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move the points (T, 20, 2) vertically, in place, by polynomials fitted to the color edges."""
    x, y = points[..., 0], points[..., 1]
    center = (points[:, [0]] + points[:, [6]]) / 2
    half_axis = (points[:, [6]] - points[:, [0]]) / 2
    half_axis[..., 0] = np.maximum(half_axis[..., 0], 4)
    positions = ((x - center[..., 0]) / half_axis[..., 0]).clip(-1, 1)
    baseline = center[..., 1] + half_axis[..., 1] * positions
    columns = center + half_axis * _COLUMN_POSITIONS[:, None]

    def interpolate_edges(edges: tuple[tuple[list[int], int], ...]) -> np.ndarray:
        heights = [
            fit_polynomials(positions[:, i], (y - baseline)[:, i], degree, _COLUMN_POSITIONS)
            for i, degree in edges
        ]
        return np.stack(heights, 1) + columns[:, None, :, 1]

    outer, inner = interpolate_edges(_OUTER_EDGES), interpolate_edges(_INNER_EDGES)
    initial_outer, initial_inner = outer.copy(), inner.copy()
    color_edges, weights = find_color_edges(patches, columns[..., 0], outer, inner)
    correction = (color_edges - outer) * weights[:, None]
    # Color estimates a lip's mean thickness better than its motion in one frame.
    outer += 0.85 * correction.mean(0) + 0.4 * (correction - correction.mean(0))
    # The inner edges do not cross, and each lip is at least one pixel thick.
    inner[:, 0] = np.minimum(inner[:, 0], inner.mean(1))
    inner[:, 1] = np.maximum(inner[:, 1], inner[:, 0])
    outer[:, 0] = np.minimum(outer[:, 0], inner[:, 0] - 1)
    outer[:, 1] = np.maximum(outer[:, 1], inner[:, 1] + 1)
    positions = positions.clip(_COLUMN_POSITIONS[0], _COLUMN_POSITIONS[-1])  # no extrapolation
    for edges, shifts in (
        (_OUTER_EDGES, outer - initial_outer),
        (_INNER_EDGES, inner - initial_inner),
    ):
        for lip_index, (indices, degree) in enumerate(edges):
            y[:, indices] += fit_polynomials(
                _COLUMN_POSITIONS, shifts[:, lip_index], degree, positions[:, indices]
            )
    return points


def _denoise_mask(mask: np.ndarray) -> np.ndarray:
    """Apply morphological opening and closing to a soft mask (T, 2, K, N) along its K columns."""
    columns_first = mask.transpose(2, 0, 1, 3)
    image = columns_first.reshape(len(columns_first), -1)
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):
        image = cv2.morphologyEx(image, operation, _MORPHOLOGY_KERNEL)
    return image.reshape(columns_first.shape).transpose(1, 2, 0, 3)


def _sample_color_ratio(patches: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the red/green ratio (T, 2, K, N) at `columns` (T, K) and `rows` (T, 2, K, N)."""
    x = np.broadcast_to(columns[:, None, :, None], rows.shape).reshape(len(rows), -1)
    rgb = sample_patches(patches, x, rows.reshape(len(rows), -1)) + _RATIO_OFFSET_LEVELS
    red, green, blue = rgb.transpose(2, 0, 1)
    # Shaded skin has a high red/green ratio, as lips do, but unlike them a low blue/green ratio.
    return (red / green * (blue / green) ** _SHADING_EXPONENT).reshape(rows.shape)
