"""Renders lips with variable opening and rounding."""

import numpy as np

from talkprint.synthetic.canvas import Canvas, compute_mask

_INTERIOR_COLOR = (46, 18, 22)
_TONGUE_COLOR = (140, 62, 68)


class Mouth:
    """The lips meet `row` pixels below the eyes."""

    def __init__(self, rng: np.random.Generator, skin: np.ndarray, row: float) -> None:
        self.row = row
        self._half_width = rng.uniform(20.5, 27)
        self._upper_thickness, self._lower_thickness = rng.uniform(4.2, 7.5), rng.uniform(6, 10)
        self._bow, self._smile = rng.uniform(0.1, 0.35), rng.uniform(2, 4.5)
        self._skew, self._max_gap = rng.uniform(-0.8, 0.8), rng.uniform(11, 16)
        self._fullness = rng.uniform(0.55, 0.95)
        green = rng.uniform(0.56, 0.68)
        self._color = skin * [rng.uniform(0.84, 0.94), green, green * rng.uniform(1.08, 1.25)]
        self._teeth_color = np.array([235, 228, rng.uniform(200, 222)]) * rng.uniform(0.85, 1)
        self._tooth_width, self._tooth_length = rng.uniform(4, 5.5), rng.uniform(2.8, 4.6)
        self._creases = rng.normal(0, 0.035, 32)

    def paint_lips(self, face: Canvas, opening: float, rounding: float) -> None:
        """Paint with `opening` from 0 (closed) to 1, and `rounding` from -1 (spread) to 1."""
        canvas = face.crop_view(-34, round(self.row) - 16, 34, round(self.row) + 34)
        normalized_x = canvas.x / (self._half_width * (1 - 0.17 * rounding - 0.05 * rounding**2))
        arch = np.maximum(1 - normalized_x**2, 0)
        inner_arch = np.maximum(1 - (normalized_x / (0.9 - 0.14 * max(rounding, 0))) ** 2, 0) ** 0.6
        gap, pout = self._max_gap * opening, 1 + 0.15 * rounding
        middle = self.row + 0.25 * gap + self._skew * normalized_x
        y = canvas.y - middle + self._smile * (1 - 0.6 * rounding) * (0.5 - arch)
        bow = 1 - self._bow * np.exp(-((normalized_x / 0.16) ** 2))
        top = -(0.4 * gap + self._upper_thickness * pout * bow) * arch**self._fullness
        bottom = (0.6 * gap + self._lower_thickness * pout) * arch ** (0.85 * self._fullness)
        inner_top, inner_bottom = -0.4 * gap * inner_arch, 0.6 * gap * inner_arch
        width_mask = compute_mask((1 - abs(normalized_x)) * self._half_width, 1.5)

        canvas.scale_brightness(-0.18 * arch * np.exp(-(((y - bottom - 2.5) / 3) ** 2)))
        lips = width_mask * compute_mask(y - top, 1.4) * compute_mask(bottom - y, 1.4)
        canvas.blend_color(lips, self._color)
        gloss = 0.2 * arch**3 * np.exp(-(((y - (inner_bottom + bottom) / 2) / 2) ** 2))
        creases = np.interp(normalized_x, np.linspace(-1, 1, len(self._creases)), self._creases)
        canvas.scale_brightness(lips * (gloss + creases - 0.12 * compute_mask(-y)))

        cavity = (
            width_mask * compute_mask(y - inner_top + 0.35) * compute_mask(inner_bottom - y + 0.35)
        )
        canvas.blend_color(cavity, _INTERIOR_COLOR)
        canvas.blend_color(
            0.8 * cavity * inner_arch * compute_mask(y - 0.6 * self._max_gap + 4, 3), _TONGUE_COLOR
        )
        teeth = compute_mask(self._tooth_length - 0.4 * gap - y) * min(1, gap / 3) * inner_arch
        tooth_gaps = 1 - 0.2 * np.cos(np.pi * canvas.x / self._tooth_width) ** 8
        canvas.blend_color(cavity * teeth * tooth_gaps, self._teeth_color)
