"""Session variability of synthetic video: head pose, illumination and sensor noise."""

from collections.abc import Iterable

import cv2
import numpy as np

from talkprint.synthetic.articulation import wander
from talkprint.synthetic.canvas import HEIGHT, WIDTH

_ROTATION_CENTER = (WIDTH / 2, 0.9 * HEIGHT)
_MAX_NOISE_OFFSET_PIXELS = 64


def simulate_camera(
    images: Iterable[np.ndarray], times: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return uint8 frames (T, HEIGHT, WIDTH, 3) of T float32 `images` at `times` (T,)."""
    roll_degrees = rng.uniform(-1.5, 1.5) + 2 * wander(times, 0.35, rng)
    zoom = rng.uniform(0.96, 1.03) + 0.008 * wander(times, 0.3, rng)
    x_offsets = rng.uniform(-10, 10) + 2 * wander(times, 0.3, rng)
    y_offsets = rng.uniform(-3, 3) + 2 * wander(times, 0.7, rng)
    side_light = 1 + rng.uniform(-0.08, 0.08) * np.linspace(-1, 1, WIDTH)[:, None]
    light = side_light * rng.uniform(0.92, 1.03) * rng.uniform(0.985, 1.015, 3)
    light = np.tile(light.astype(np.float32), (HEIGHT, 1, 1))
    # Shifted views of one buffer are much faster than new noise for every frame.
    noise = rng.standard_normal(
        (HEIGHT + _MAX_NOISE_OFFSET_PIXELS, WIDTH + _MAX_NOISE_OFFSET_PIXELS, 3), np.float32
    )
    noise *= rng.uniform(1, 2.2)

    frames = np.empty((len(times), HEIGHT, WIDTH, 3), np.uint8)
    for index, image in enumerate(images):
        pose = cv2.getRotationMatrix2D(_ROTATION_CENTER, roll_degrees[index], zoom[index])
        pose[:, 2] += x_offsets[index], y_offsets[index]
        warped = cv2.warpAffine(image, pose, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
        row, column = rng.integers(_MAX_NOISE_OFFSET_PIXELS, size=2)
        frame_noise = noise[row : row + HEIGHT, column : column + WIDTH]
        frames[index] = cv2.add(warped * light, frame_noise, dtype=cv2.CV_8U)
    return frames
