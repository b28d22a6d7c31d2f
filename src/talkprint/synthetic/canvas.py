"""Antialiased drawing. A mask is (height, width), from 0 outside a shape to 1 inside."""

from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

WIDTH, HEIGHT = 320, 240


class Canvas:
    """`pixels`, (height, width, 3) float32 RGB, with the coordinates `x` and `y` of each."""

    def __init__(self, pixels: np.ndarray, left: float, top: float) -> None:
        self.pixels, self._left, self._top = pixels, left, top
        self.x = np.arange(pixels.shape[1], dtype=np.float32)[None, :] + left
        self.y = np.arange(pixels.shape[0], dtype=np.float32)[:, None] + top

    def crop_view(self, left: int, top: int, right: int, bottom: int) -> Self:
        """Return a canvas that shares this rectangle's pixels, to limit the cost of drawing."""
        rows = slice(round(top - self._top), round(bottom - self._top))
        columns = slice(round(left - self._left), round(right - self._left))
        return type(self)(self.pixels[rows, columns], left, top)

    def blend_color(self, mask: np.ndarray, color: ArrayLike) -> None:
        """Alpha-blend `color`, (3,) or (height, width, 3), with the opacity `mask`."""
        self.pixels += mask[..., None] * (np.asarray(color, np.float32) - self.pixels)

    def scale_brightness(self, relative_change: np.ndarray) -> None:
        """Multiply the pixels by 1 + `relative_change` (height, width)."""
        self.pixels *= 1 + relative_change[..., None]

    def create_ellipse(
        self, x: float, y: float, radius_x: float, radius_y: float, blur: float = 1
    ) -> np.ndarray:
        """Return the mask of an ellipse centered on (x, y)."""
        return compute_mask(
            (1 - np.hypot((self.x - x) / radius_x, (self.y - y) / radius_y))
            * min(radius_x, radius_y),
            blur,
        )

    def create_gaussian(self, x: float, y: float, radius_x: float, radius_y: float) -> np.ndarray:
        """Return a mask that is 1 at (x, y) and 1/e at the radii."""
        return np.exp(-(((self.x - x) / radius_x) ** 2)) * np.exp(-(((self.y - y) / radius_y) ** 2))

    def create_noise(self, sigma_x: float, sigma_y: float, rng: np.random.Generator) -> np.ndarray:
        """Return low-pass Gaussian noise (height, width) of unit variance."""
        white = rng.standard_normal(self.pixels.shape[:2], np.float32)
        noise = cv2.GaussianBlur(white, (0, 0), sigma_x, sigmaY=sigma_y)
        return noise / noise.std()


def compute_mask(signed_distance: np.ndarray, blur: float = 1) -> np.ndarray:
    """Return the mask of positive `signed_distance`, with an edge `blur` pixels wide."""
    return np.clip(signed_distance / blur + 0.5, 0, 1)
