"""Renders a head and shoulders. Coordinates are pixels from the midpoint of the eyes."""

import cv2
import numpy as np

from talkprint.synthetic.canvas import HEIGHT, WIDTH, Canvas, compute_mask
from talkprint.synthetic.mouth import Mouth

_EYE_ROW = 102
_SKIN_TONES = np.array([[240, 203, 180], [222, 172, 135], [178, 125, 90], [120, 82, 60]])
_HAIR_COLORS = np.array([[30, 25, 26], [58, 39, 29], [92, 60, 38], [122, 64, 36], [150, 116, 66]])
_IRIS_COLORS = np.array([[48, 30, 22], [82, 54, 30], [62, 82, 60], [60, 88, 118]])
_BACKGROUND_COLORS = np.array([[176, 200, 214], [184, 206, 190], [196, 196, 218], [206, 210, 212]])
_SHIRT_COLORS = np.array(
    [[44, 74, 116], [40, 104, 100], [70, 72, 84], [96, 112, 60], [84, 72, 128]]
)
_JAW_DROP_PIXELS = 6


class Face:
    """`darkness`, from 0 to 1, sets the skin tone."""

    def __init__(self, rng: np.random.Generator, darkness: float) -> None:
        tones = np.linspace(0, 1, len(_SKIN_TONES))
        skin = np.array([np.interp(darkness, tones, channel) for channel in _SKIN_TONES.T])
        self._skin_color = skin * rng.uniform(0.98, 1.02, 3)
        self._hair_color = _HAIR_COLORS[rng.integers(round(5 - 3.6 * darkness))]
        self._iris_color = _IRIS_COLORS[rng.integers(round(4 - 2.6 * darkness))]
        self._half_width, self._chin_row = rng.uniform(55, 63), rng.uniform(88, 95)
        self._eye_offset = self._half_width * rng.uniform(0.43, 0.46)
        self._nose_row = rng.uniform(31, 35)
        self._mouth = Mouth(rng, self._skin_color, row=self._nose_row + rng.uniform(21, 24))

        self._static_pixels = np.empty((HEIGHT, WIDTH, 3), np.float32)
        self._static_pixels[:] = rng.choice(_BACKGROUND_COLORS)
        scene = _create_scene_canvas(self._static_pixels)
        scene.scale_brightness(0.25 * scene.create_gaussian(0, 0, 190, 170) - 0.15)
        canvas = scene.crop_view(-120, -_EYE_ROW, 120, HEIGHT - _EYE_ROW)
        hair_length: float = np.float64(rng.choice([-10, 5, 70, 105]))
        hair = (
            self._hair_color
            * (
                1
                + 0.1 * canvas.create_noise(0.7, 9, rng)
                + 0.5 * canvas.create_gaussian(-22, -66, 34, 14)
            )[..., None]
        )
        self._paint_body(canvas, hair, hair_length, rng)
        head = self._paint_head(canvas, rng)
        self._paint_marks(canvas, head, hair_length < 50 and rng.random() < 0.6, rng)
        self._paint_nose(canvas.crop_view(-30, -20, 30, 55), rng)
        self._paint_eyes(canvas.crop_view(-60, -35, 60, 25), rng)
        self._paint_hairline(canvas, head, hair, rng)

        jaw = self._crop_jaw(self._static_pixels)
        below_lips = compute_mask(jaw.y - self._mouth.row - 2, 22) * compute_mask(118 - jaw.y, 24)
        self._jaw_weight = (
            below_lips * jaw.create_gaussian(0, 0, 44, np.inf) * compute_mask(62 - abs(jaw.x), 14)
        )
        self._rows, self._columns = np.indices(self._jaw_weight.shape, np.float32)

    def render_frame(self, opening: float, rounding: float) -> np.ndarray:
        """Return (HEIGHT, WIDTH, 3) float32 RGB, 0 to 255. See `Mouth.paint_lips`."""
        pixels = self._static_pixels.copy()
        jaw = self._crop_jaw(pixels)
        rows = (self._rows - _JAW_DROP_PIXELS * opening * self._jaw_weight).astype(np.float32)
        jaw.pixels[:] = cv2.remap(jaw.pixels, self._columns, rows, cv2.INTER_LINEAR)
        self._mouth.paint_lips(jaw, float(opening), float(rounding))
        return pixels

    @staticmethod
    def _crop_jaw(pixels: np.ndarray) -> Canvas:
        return _create_scene_canvas(pixels).crop_view(-70, 30, 70, 132)

    def _paint_body(
        self, canvas: Canvas, hair: np.ndarray, hair_length: float, rng: np.random.Generator
    ) -> None:
        from_crown = np.hypot(canvas.x / (self._half_width + 10), np.minimum(canvas.y + 14, 0) / 72)
        tips = hair_length - 0.008 * canvas.x**2 + 20 + 2 * canvas.create_noise(1, 9, rng)
        canvas.blend_color(
            compute_mask((1 - from_crown) * 70, 1.5) * compute_mask(tips - canvas.y, 4), hair
        )
        canvas.blend_color(canvas.create_ellipse(0, 162, 112, 56), rng.choice(_SHIRT_COLORS))
        neck = compute_mask(30 - abs(canvas.x)) * canvas.create_ellipse(0, 85, 36, 46)
        canvas.blend_color(neck, self._skin_color * 0.84)
        canvas.scale_brightness(-0.3 * neck * canvas.create_gaussian(0, self._chin_row, 50, 16))
        if hair_length < 50:
            for side in (-1, 1):
                x = side * (self._half_width + 1)
                canvas.blend_color(canvas.create_ellipse(x, 13, 8, 16), self._skin_color * 0.84)
                canvas.scale_brightness(-0.25 * canvas.create_gaussian(x + side * 2, 13, 3, 8))

    def _paint_head(self, canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
        squareness = rng.uniform(2.0, 2.4)
        height = np.where(canvas.y > 8, self._chin_row - 8, 84)
        normalized_x, normalized_y = abs(canvas.x) / self._half_width, abs(canvas.y - 8) / height
        radius = (normalized_x**squareness + normalized_y**squareness) ** (1 / squareness)
        head = compute_mask((1 - radius) * 60)
        canvas.blend_color(head, self._skin_color)
        light = 0.1 * canvas.create_gaussian(-4, -34, 36, 18) - 0.24 * radius**4 - 0.0008 * canvas.x
        light += 0.06 * canvas.create_gaussian(0, self._chin_row - 13, 14, 7)
        for side in (-1, 1):
            light += 0.1 * canvas.create_gaussian(side * 31, 22, 17, 12)
            light -= 0.3 * canvas.create_gaussian(side * (self._eye_offset - 2), -3, 19, 11)
            canvas.blend_color(
                0.2 * head * canvas.create_gaussian(side * 36, 28, 15, 12),
                self._skin_color * [1, 0.8, 0.8],
            )
        canvas.scale_brightness(head * light)
        return head

    def _paint_marks(
        self, canvas: Canvas, head: np.ndarray, has_beard: bool, rng: np.random.Generator
    ) -> None:
        pores, blotches = canvas.create_noise(0.7, 0.7, rng), canvas.create_noise(4, 4, rng)
        canvas.scale_brightness(head * (rng.uniform(0.008, 0.02) * pores + 0.012 * blotches))
        fold, row = rng.uniform(0.03, 0.14), self._mouth.row
        crease = (
            abs(canvas.x) - 17 - 16 * np.sqrt(np.maximum(canvas.y - self._nose_row + 2, 0) / 28)
        )
        canvas.scale_brightness(
            -fold * np.exp(-((crease / 2.5) ** 2)) * canvas.create_gaussian(0, row - 10, 60, 13)
        )
        for _ in range(rng.integers(4)):
            x, y = rng.choice([-1, 1]) * rng.uniform(16, 40), row + rng.uniform(-24, 18)
            canvas.scale_brightness(-0.45 * head * canvas.create_gaussian(x, y, 1.5, 1.5))
        if has_beard:
            cheek_line = canvas.y - self._nose_row - 22 * canvas.create_gaussian(0, 0, 42, np.inf)
            jaw = compute_mask(cheek_line, 14) * (1 - canvas.create_ellipse(0, row + 2, 29, 15, 8))
            moustache = canvas.create_ellipse(0, row - 11, 27, 6, 4)
            density = rng.uniform(0.25, 0.6) * (1 + 0.25 * canvas.create_noise(0.5, 1.2, rng))
            canvas.blend_color(
                head * np.maximum(jaw, moustache) * density, self._hair_color * [0.7, 0.8, 0.9]
            )

    def _paint_nose(self, canvas: Canvas, rng: np.random.Generator) -> None:
        tip, width = self._nose_row, rng.uniform(9.5, 13)
        light = 0.16 * canvas.create_gaussian(0, 6, 6, 16) + 0.14 * canvas.create_gaussian(
            -1, tip - 8, 6, 5
        )
        light -= 0.24 * canvas.create_gaussian(0, tip + 2, width, 3)
        for side in (-1, 1):
            light -= (0.09 + 0.04 * side) * canvas.create_gaussian(side * 9, tip - 15, 3.5, 11)
            light -= 0.2 * canvas.create_gaussian(side * (width + 1.5), tip - 3, 2, 4.5)
            light -= 0.45 * canvas.create_gaussian(side * width * 0.58, tip, 3.2, 1.8)
        canvas.scale_brightness(light)

    def _paint_eyes(self, canvas: Canvas, rng: np.random.Generator) -> None:
        width, height = rng.uniform(11, 12.5), rng.uniform(4.6, 5.8)
        brow_row, brow_weight = rng.uniform(-17, -14), rng.uniform(2, 3.4)
        for side in (-1, 1):
            x = side * self._eye_offset
            outward = side * (canvas.x - x)
            arch = 1 - (outward / width) ** 2
            eye = compute_mask(canvas.y + height * arch) * compute_mask(
                0.8 * height * arch - canvas.y
            )
            canvas.blend_color(eye, 125 + 0.38 * self._skin_color.mean())
            canvas.blend_color(eye * canvas.create_ellipse(x, -0.6, 5.6, 5.6), self._iris_color)
            canvas.blend_color(eye * canvas.create_ellipse(x, -0.6, 2.5, 2.5), [14, 12, 14])
            canvas.blend_color(
                0.85 * canvas.create_ellipse(x - 1.8, -2.2, 1.1, 1.1), [255, 255, 255]
            )
            width_mask = compute_mask(width + 1 - abs(outward), 2)
            canvas.blend_color(
                width_mask * compute_mask(1.1 - abs(canvas.y + height * arch)), [34, 24, 22]
            )
            canvas.scale_brightness(
                -0.16 * width_mask * compute_mask(0.8 - abs(canvas.y + height * arch + 3.5))
            )
            brow_distance = abs(canvas.y - brow_row - 0.014 * (outward - 2) ** 2)
            brow = compute_mask(brow_weight - 0.06 * outward - brow_distance, 2)
            canvas.blend_color(
                0.9 * brow * compute_mask(16 - abs(outward - 1), 5), 0.7 * self._hair_color
            )

    def _paint_hairline(
        self, canvas: Canvas, head: np.ndarray, hair: np.ndarray, rng: np.random.Generator
    ) -> None:
        parting = abs(canvas.x - rng.uniform(-24, 24))
        hairline = -58 + rng.uniform(0, 0.28) * parting + 40 * (canvas.x / self._half_width) ** 6
        hairline_depth = np.minimum(hairline, 0) - canvas.y + canvas.create_noise(0.8, 6, rng)
        canvas.scale_brightness(-0.2 * head * compute_mask(hairline_depth + 2, 10))
        canvas.blend_color(compute_mask(hairline_depth, 2) * np.minimum(1, 50 * head), hair)


def _create_scene_canvas(pixels: np.ndarray) -> Canvas:
    return Canvas(pixels, -WIDTH // 2, -_EYE_ROW)
