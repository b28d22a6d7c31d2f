"""Data augmentation for the lip tracker: pose, shape, occlusion, lighting and compression.

Unless stated otherwise, images are gray floats from 0 to 1, and points are complex x + iy.
"""

import cv2
import numpy as np

from talkprint.features.tracking.pose import Pose, Window


def rotate_head(
    image: np.ndarray, depth: np.ndarray, landmarks: np.ndarray, yaw: float, pitch: float
) -> tuple[np.ndarray, np.ndarray]:
    """Render a square `image` with its `depth` map from another viewpoint.

    Args:
        image: (S, S).
        depth: (S, S) in pixels, increasing away from the camera.
        landmarks: (N, 3) x, y and depth.
        yaw: Radians; positive turns the face to the right of the image.
        pitch: Radians; positive turns it down.

    Returns:
        The image and the landmarks after rotation about the image's center at depth 0.
    """
    layers, center = np.dstack([image, depth]).astype(np.float32), (len(image) - 1) / 2
    landmarks = landmarks - (center, center, 0)
    layers = _rotate_rows(layers.swapaxes(0, 1), pitch).swapaxes(0, 1)
    layers = _rotate_rows(layers, yaw)
    for axis, angle in ((1, pitch), (0, yaw)):
        rotated = (landmarks[:, axis] + 1j * landmarks[:, 2]) * np.exp(1j * angle)
        landmarks[:, axis], landmarks[:, 2] = rotated.real, rotated.imag
    return layers[..., 0], landmarks + np.array([center, center, 0])


def _rotate_rows(layers: np.ndarray, angle: float) -> np.ndarray:
    """Rotate intensity and depth (S, S, 2) about the vertical axis, with hidden-surface removal."""
    if angle < 0:
        return _rotate_rows(layers[:, ::-1], -angle)[:, ::-1]
    size = len(layers)
    columns, rows = np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2)
    x, depth = columns - (size - 1) / 2, layers[..., 1]
    projected = np.maximum.accumulate(x * np.cos(angle) - depth * np.sin(angle), axis=1)
    # One interpolation inverts all rows, which are 4 * size apart with constant ends.
    projected[:, 0], projected[:, -1] = -1.5 * size, 1.5 * size
    offsets = 4 * size * rows
    source = np.interp((x + offsets).ravel(), (projected + offsets).ravel(), columns.ravel())
    rotated = np.dstack([layers[..., 0], x * np.sin(angle) + depth * np.cos(angle)])
    source = source.reshape(size, size).astype(np.float32)
    return cv2.remap(rotated.astype(np.float32), source, rows, cv2.INTER_LINEAR)


def convert_to_gray(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mix the channels of a uint8 image with random weights, as illuminants and sensors do."""
    return rgb @ (rng.dirichlet((3, 6, 1.5)) / 255).astype(np.float32)


def compress_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reduce the resolution and apply JPEG compression."""
    scale = rng.uniform(0.35, 1.0)
    levels = (255 * image).clip(0, 255).astype(np.uint8)
    reduced = cv2.resize(levels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, encoded = cv2.imencode(".jpg", reduced, [cv2.IMWRITE_JPEG_QUALITY, rng.integers(25, 95)])
    decoded = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    return cv2.resize(decoded, image.shape[::-1]).astype(np.float32) / 255


def warp_window(
    image: np.ndarray,
    points: np.ndarray,
    pose: Pose,
    window: Window,
    log_aspect: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Crop `window` at `pose` through a smooth random warp, which changes the face's shape.

    A positive `log_aspect` makes the face wider than it is high. Returns the crop, and `points`
    in its units.
    """
    wavelength = window.spacing * window.size[1] / 9
    shear, skew, bend, bulge, ripple, parallax = rng.normal(size=6).clip(-2.5, 2.5)
    phase = rng.uniform(0, 2 * np.pi)

    def compute_displacement(z: np.ndarray) -> np.ndarray:
        x, y = z.real, z.imag
        profile = np.cos(x / 12)
        dx = 0.04 * shear * y + 0.6 * parallax * profile + 0.05 * bulge * x * np.sin(y / 20)
        dy = 0.25 * wavelength * ripple * np.sin(y / wavelength / 1.5 + phase)
        dy += np.expm1(log_aspect) * y + 1.2 * bend * profile + 0.01 * skew * x
        return dx + 1j * dy

    grid = window.build_grid().astype(np.complex64)
    source = (pose.origin + pose.unit * (grid + compute_displacement(grid))).astype(np.complex64)
    coordinates = source.view(np.float32).reshape(*grid.shape, 2)
    crop = cv2.remap(image, coordinates, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    warped = target = (points - pose.origin) / pose.unit
    for _ in range(4):  # damped fixed-point iteration for the inverse warp
        residual = target - warped - compute_displacement(warped)
        warped = warped + residual.real + 1j * residual.imag * np.exp(-log_aspect)
    return crop, warped


def add_beard(
    image: np.ndarray, grid: np.ndarray, lips: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Darken a mustache, and often the chin, around the outer lip points (12,)."""
    offset = grid - (lips[3] + lips[9]) / 2
    x, y = offset.real / (abs(lips[6] - lips[0]) / 2 + 1), offset.imag
    distance = (np.hypot(x, y / (abs(lips[9] - lips[3]) / 2 + 1)) - 1) * 7 - rng.uniform(-1, 1.5)
    mask = distance.clip(0, 1) * (rng.uniform(4, 12) - distance).clip(0, 1) * (y < 2)
    if rng.random() < 0.6:
        mask = np.maximum(mask, (distance - rng.uniform(0, 4)).clip(0, 1) * (y >= 2))
    texture = 1 + rng.uniform(0, 0.3) * rng.normal(size=image.shape)
    return image * (1 - rng.uniform(0.15, 0.65) * mask * texture).clip(0, 1)


def occlude_eyes(
    image: np.ndarray, grid: np.ndarray, eyes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a bar, sunglasses or spectacle frames, given the outer eye corners (2,)."""
    z = (grid - eyes.mean()) / (eyes[1] - eyes[0])
    radius = np.hypot(abs(z.real) - 0.35, 1.3 * z.imag) - rng.uniform(0.24, 0.34)
    masks = abs(z.imag) < rng.uniform(0.1, 0.25), radius < 0, abs(radius) < 0.03
    return np.where(masks[rng.integers(3)], rng.uniform(0, 0.3), image)


def occlude_mouth(
    image: np.ndarray, grid: np.ndarray, lips: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a mask or a hand, from above the outer lip points (12,) to the bottom."""
    z = grid - lips[3]
    return np.where(z.imag > rng.normal() * 0.15 * z.real - rng.uniform(2, 18), rng.random(), image)


def replicate_margins(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace random margins by replication, as happens beyond the edge of a frame."""
    top, bottom, side = rng.integers(0, (10, 9, 6)).tolist()
    interior = image[top : image.shape[0] - bottom, side : image.shape[1] - side]
    return cv2.copyMakeBorder(interior, top, bottom, side, side, cv2.BORDER_REPLICATE)


def augment_lighting(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply random gamma, shading, noise and blur. The result is in gray levels, 0 to 255."""
    shading = cv2.resize(rng.normal(size=(4, 4)), image.shape[::-1])
    image = image ** rng.uniform(0.6, 1.8) * np.exp(shading * rng.uniform(0, 0.3))
    if rng.random() < 0.2:  # side lighting
        image *= np.exp(np.tanh(np.linspace(-3, 3, image.shape[1])) * rng.normal() * 0.8)
    image += rng.normal(size=image.shape) * image.std() * rng.uniform(0, 0.4) ** 2
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
    return 255 * image


def render_clutter(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return an image without a face: blobs, lines, boxes, text and mouth-sized bars."""
    blobs = 0.5 + rng.normal(size=rng.integers(1, 18, 2)) * rng.uniform(0, 0.45) ** 2
    image: np.ndarray = cv2.resize(blobs, size, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(5)):
        start, end = rng.integers(-10, size[0] + 5, (2, 2)).tolist()
        draw_shape = cv2.line if rng.random() < 0.4 else cv2.rectangle
        draw_shape(image, start, end, rng.random(), int(rng.choice([1, 2, 4, 9])))
    if rng.random() < 0.3:
        text = "".join(rng.choice(list("AEFHMOSTUWXZaemos0138-=. "), 6))
        for row in range(rng.integers(4, 20), 50, rng.integers(12, 30)):
            mask = np.zeros(image.shape, np.uint8)
            cv2.putText(mask, text, (-int(rng.integers(30)), row), 0, rng.uniform(0.3, 0.9), 255)
            image *= 1 - mask / 400
    if rng.random() < 0.4:
        x, y = rng.integers((3, 10), (10, 16)).tolist()
        image[y : y + rng.integers(2, 7), x : -rng.integers(3, 10)] *= rng.uniform(0.2, 0.8)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.2)).clip(0, 1).astype(np.float32)
