"""Non-rigid motion of a mouth: the change between frames that a flat image cannot produce."""

import cv2
import numpy as np

from talkprint.features.streams import Stream
from talkprint.features.synchrony_inputs import FRAME_SIDE, build_blur_matrix

_INTERVAL_SECONDS = 0.2
_PAIR_LAGS_SECONDS = np.array([-8, -6, -4, -3, -2, 2, 3, 4, 6, 8]) / 25
_FRAME_SECONDS = 0.04
_ALIGNMENT_ITERATIONS = 3
_BATCH_SIZE = 64
# The residual that a flat image leaves in the lips, besides the noise measured around them.
_MIN_NOISE = 0.3  # gray levels
_RESAMPLING_ERROR = 0.1  # of the gradient magnitude
_MODEL_ERROR = 0.1  # of the change that the planar model explains

_BLUR = build_blur_matrix(0.8)
_Y, _X = np.meshgrid(*[np.linspace(-1, 1, FRAME_SIDE, dtype=np.float32)] * 2, indexing="ij")
_AFFINE_BASIS = np.array([np.ones_like(_X), _X, _Y])
_INTERIOR = ((abs(_X) < 0.9) & (abs(_Y) < 0.9)).ravel()
_LIPS = ((abs(_X) < 0.5) & (_Y > -0.3) & (_Y < 0.4)).ravel()
_PERIPHERY = ((_X / 0.82) ** 2 + (_Y / 0.6) ** 2 > 1).ravel() & _INTERIOR  # nose, cheeks and chin
_SKIN = ((abs(_X) > 0.62) | (_Y < -0.4)).ravel() & _INTERIOR


def measure_mouth_motion(mouth_frames: Stream, times: np.ndarray | None = None) -> Stream:
    """Return the lips' deformation around each of `times`, relative to that of a flat image.

    Each frame is compared with the one within 320 ms in which the lips differ most. The value is 0
    for a frozen frame, usually 0.3 to 1 for a moving photograph, and about 2 during speech.

    Args:
        mouth_frames: (T, 32, 32), at any frame rate.
        times: (N,) seconds. By default, one every 200 ms in which there is a frame.
    """
    if times is None:
        _, indices = np.unique((mouth_frames.times + 1e-3) // _INTERVAL_SECONDS, return_index=True)
        times = mouth_frames.times[indices]
    deformations = np.zeros(len(times), np.float32)
    for start in range(0, len(times), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        deformations[batch] = _compute_deformation(*_select_pairs(mouth_frames, times[batch]))
    return Stream(times, deformations)


def measure_periphery_motion(mouth_frames: Stream, times: np.ndarray) -> np.ndarray:
    """Return (N,): the deformation of nose, cheeks and chin at `times`, over the lips' change.

    It is about 0.2 in speech, and near 0 for lips behind a hole in a photograph.
    """
    residual, _ = _align_pairs(*_select_pairs(mouth_frames, times), _PERIPHERY)
    return residual[:, _PERIPHERY].std(axis=1) / (residual[:, _LIPS].std(axis=1) + _MIN_NOISE)


def _select_pairs(mouth_frames: Stream, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the images (N, 32, 32) at `times`, and those nearby whose lips differ most."""
    all_times = times[:, None] + np.append(0, _PAIR_LAGS_SECONDS) + 1e-3
    # The mean of two consecutive frames has less sensor noise and aliasing.
    frames = [mouth_frames.sample_at(all_times + delay) for delay in (0, _FRAME_SECONDS)]
    images = _BLUR @ (np.add(*frames, dtype=np.float32) / 2) @ _BLUR.T
    changes = (images[:, 1:] - images[:, :1]).reshape(len(times), len(_PAIR_LAGS_SECONDS), -1)
    ratios = changes[..., _LIPS].std(axis=-1) / (changes[..., _SKIN].std(axis=-1) + 1)
    return images[:, 0], images[np.arange(len(times)), 1 + ratios.argmax(axis=1)]


def _align_pairs(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Align the pixels in `mask` by Gauss-Newton. Return the residual and gradient magnitude."""
    flow, warped = np.zeros((len(first), 2, *_X.shape), np.float32), (first, second)
    for iteration in range(_ALIGNMENT_ITERATIONS):
        if iteration:
            warped = _warp_images(first, flow / 2), _warp_images(second, -flow / 2)
        update, residual, gradient = _fit_planar_model(*warped, mask)
        flow += update
    return residual, gradient


def _compute_deformation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Divide the lips' residual after alignment by its expected size for a flat image."""
    residual, gradient = _align_pairs(first, second, _INTERIOR)
    explained = (second - first).reshape(residual.shape) - residual
    expected_variance = (
        _MIN_NOISE**2
        + (1.48 * np.median(np.abs(residual[:, _SKIN]), axis=1)) ** 2
        + (_RESAMPLING_ERROR * gradient[:, _LIPS].mean(axis=1)) ** 2
        + (_MODEL_ERROR * explained[:, _LIPS].std(axis=1)) ** 2
    )
    return residual[:, _LIPS].std(axis=1) / np.sqrt(expected_variance)


def _fit_planar_model(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Regress the change between images (N, H, W) on affine motion, blur and illumination.

    Returns:
        The flow (N, 2, H, W) as (y, x), the residual (N, H * W) and the gradient magnitude.
    """
    mean = (first + second) / 2
    dy, dx = np.gradient(mean, axis=(1, 2))
    motion = [gradient * basis for gradient in (dy, dx) for basis in _AFFINE_BASIS]
    blur = np.gradient(dy, axis=1), np.gradient(dx, axis=2)
    illumination = np.broadcast_arrays(mean - mean.mean((1, 2), keepdims=True), *_AFFINE_BASIS)
    design = np.stack([*motion, *blur, *illumination], axis=1).reshape(len(mean), -1, _X.size)
    design *= mask
    change = (second - first).reshape(len(mean), -1, 1)
    gram = design @ design.mT
    # Relative damping keeps the system regular in float32 when two regressors coincide.
    damping = np.eye(design.shape[1], dtype=np.float32) * (1e-4 * gram + 1e-2)
    coefficients = np.linalg.solve(gram + damping, design @ change)
    flow = np.tensordot(coefficients[:, :6].reshape(-1, 2, 3), _AFFINE_BASIS, 1)
    return flow, (change - design.mT @ coefficients)[..., 0], np.hypot(dy, dx).reshape(-1, _X.size)


def _warp_images(images: np.ndarray, flows: np.ndarray) -> np.ndarray:
    maps = np.indices(_X.shape, np.float32) + flows
    options = cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    pairs = zip(images, maps, strict=True)
    return np.array([cv2.remap(image, x, y, *options) for image, (y, x) in pairs])
