"""Illumination-invariant mouth texture: edges, ridges and shading in luminance and chroma."""

from functools import cache

import cv2
import numpy as np

from talkprint.features.tracking.pose import PATCH_PIXELS
from talkprint.features.video.lip_measures import LOG_OFFSET_LEVELS
from talkprint.models.projections import l2_normalize

_LUMA_WEIGHTS = np.array([0.3, 0.59, 0.11], np.float32)
_ANGLES = np.arange(4) * np.pi / 4
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


def compute_texture_descriptors(patches: np.ndarray) -> list[np.ndarray]:
    """Return six unit vectors for the RGB uint8 mouth `patches` (T, 64, 64, 3) of one clip."""
    pixels = patches.astype(np.float32) + LOG_OFFSET_LEVELS
    red, green, blue = np.log(np.moveaxis(pixels, 3, 0).copy())
    luminance, red_green, green_blue = np.log(pixels @ _LUMA_WEIGHTS), red - green, green - blue
    maps = [
        _pool_cells(_compute_edge_maps(_blur_images(luminance, 1)), 8),
        _pool_cells(_compute_ridge_maps(_blur_images(luminance, 1.6)), 8),
        _pool_cells(_compute_edge_maps(_blur_images(red_green, 2, 32)), 8),
        _pool_cells(_compute_edge_maps(_blur_images(green_blue, 2, 32)), 6),
        _compute_shading_map(luminance.mean(axis=0), 1.2, 5),
        _compute_shading_map(red_green.mean(axis=0), 1.5, 8),
    ]
    return [l2_normalize(values.ravel()) for values in maps]


def measure_contrast(patches: np.ndarray) -> tuple[float, float]:
    """Return the log spatial and log temporal contrast of band-passed `patches` (T, 64, 64, 3)."""
    luminance = np.log(patches.astype(np.float32) @ _LUMA_WEIGHTS + LOG_OFFSET_LEVELS)
    band = _blur_images(luminance, 1) - _blur_images(luminance, 2.5)
    mean = band.mean(axis=0)
    return float(np.log(mean.std() + 1e-4)), float(np.log((band - mean).std() + 1e-4))


def augment_patches(patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate another session: one random pose, illumination and blur for all of `patches`."""
    y, x = np.mgrid[:PATCH_PIXELS, :PATCH_PIXELS].astype(np.float32)
    unit_x, unit_y = x / 32 - 1, y / 32 - 1
    affine = cv2.getRotationMatrix2D((32, 30), rng.normal(0, 2.5), np.exp(rng.normal(0, 0.04)))
    parallax = np.exp(-2 * unit_x**2) * (1 - 0.5 * unit_y)  # greatest at the nose
    map_x, map_y = (
        (a * x + b * y + c + rng.normal() + rng.normal(0, 1.5) * parallax).astype(np.float32)
        for a, b, c in affine
    )
    log_shading = rng.normal(0, 0.15) * unit_x + rng.normal(0, 0.12) * unit_y
    gain = np.exp(log_shading[..., None] + rng.normal(-0.15, 0.1, 3), dtype=np.float32)
    sigma, (gamma, saturation) = rng.uniform(0.1, 1.1), np.exp(rng.normal(0, 0.15, 2)).tolist()
    warped = [
        cv2.remap(p, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for p in patches
    ]
    pixels = np.array([cv2.GaussianBlur(p, (0, 0), sigma) for p in warped], np.float32) / 255
    gray = (pixels @ _LUMA_WEIGHTS)[..., None]
    pixels = np.maximum(gray + saturation * (pixels - gray), 0) ** gamma * gain * 255
    return (pixels + rng.random(pixels.shape, np.float32)).clip(0, 255).astype(np.uint8)


@cache
def _build_gaussian_matrix(output_size: int, sigma_pixels: float, input_size: int) -> np.ndarray:
    """Return (output_size, input_size) weights. Both sizes span one patch."""
    centers, pixels = ((np.arange(n) + 0.5) * PATCH_PIXELS / n for n in (output_size, input_size))
    weights = np.exp(-0.5 * np.minimum(((pixels - centers[:, None]) / sigma_pixels) ** 2, 60))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _blur_images(images: np.ndarray, sigma_pixels: float, size: int = PATCH_PIXELS) -> np.ndarray:
    """Apply a Gaussian filter to square images, and resample them to `size`."""
    weights = _build_gaussian_matrix(size, sigma_pixels, images.shape[-1])
    return weights @ images @ weights.T


def _compute_edge_maps(images: np.ndarray) -> np.ndarray:
    """Return (8, H, W): the mean gradient magnitude in each of eight directions."""
    dy, dx = np.gradient(images, axis=(1, 2))
    power = dx**2 + dy**2 + 1e-12
    scale = 1 / (power * np.sqrt(power))
    projections = (x * dx + y * dy for x, y in _DIRECTIONS)
    return _rectify_responses([p * p * p * np.abs(p) * scale for p in projections])


def _compute_ridge_maps(images: np.ndarray) -> np.ndarray:
    """Return (8, H, W): the mean strength of bright and of dark lines in four directions."""
    dy, dx = np.gradient(images, axis=(1, 2))
    (dyy, dxy), dxx = np.gradient(dy, axis=(1, 2)), np.gradient(dx, axis=2)
    return _rectify_responses([dxx, dyy, (dxx + dyy) / 2 + dxy, (dxx + dyy) / 2 - dxy])


def _rectify_responses(responses: list[np.ndarray]) -> np.ndarray:
    """Return the temporal means of the positive and then of the negative parts, doubled."""
    magnitude = np.array([np.abs(response).mean(axis=0) for response in responses])
    mean = np.array([response.mean(axis=0) for response in responses])
    return np.concatenate([magnitude + mean, magnitude - mean]).clip(0)


def _pool_cells(maps: np.ndarray, cell_count: int) -> np.ndarray:
    """Pool each map into `cell_count` squared cells, with local contrast normalization."""
    local_energy = _blur_images(maps.sum(axis=0), 10, cell_count)
    cells = _blur_images(maps, 28 / cell_count, cell_count)
    return np.sqrt(cells / (local_energy + 0.2 * local_energy.mean() + 1e-4))


def _compute_shading_map(image: np.ndarray, fine_sigma: float, coarse_sigma: float) -> np.ndarray:
    """Return (16, 16): a difference of Gaussians, with local contrast normalization."""
    band = _blur_images(image, fine_sigma) - _blur_images(image, coarse_sigma)
    return _blur_images(np.tanh(band / (1.5 * np.sqrt(_blur_images(band**2, 12)) + 1e-3)), 1, 16)
