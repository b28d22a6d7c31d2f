"""The input features of the synchrony network, shared by training and inference.

Every normalization is local in time, so a chunk gives the same values as the whole recording,
except near its ends.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from talkprint.features.streams import Stream

FRAME_SIDE = 32
STEP_RATE_HZ, AUDIO_STEP_RATE_HZ = 25, 50
AUDIO_BAND_COUNT = 20
MAX_GAP_SECONDS = 0.2
"""A longer interval between two frames splits a stream into segments."""

_CROP = np.s_[:, 5:29, 4:28]  # 24 x 24 pixels from below the nose to the chin
_DARK_LEVEL = 8  # gray levels added before the log, to bound the noise of black pixels
_MIN_CONTRAST = 0.02  # in log intensity
_ENERGY_FLOOR = 0.01  # of a band's local mean energy: -20 dB
_SPECTRAL_FLOOR = 1e-4  # of the local mean energy of all bands, for bands that are empty


def downsample_patches(patches: np.ndarray) -> np.ndarray:
    """Convert RGB mouth patches (T, 64, 64, 3) to gray mouth frames (T, 32, 32), both uint8."""
    if not len(patches):
        return np.empty((0, FRAME_SIDE, FRAME_SIDE), np.uint8)
    gray = cv2.cvtColor(patches.reshape(-1, *patches.shape[2:]), cv2.COLOR_RGB2GRAY)
    size = FRAME_SIDE, FRAME_SIDE * len(patches)
    return cv2.resize(gray, size, interpolation=cv2.INTER_AREA).reshape(-1, FRAME_SIDE, FRAME_SIDE)


def resample_segments(stream: Stream, rate_hz: int) -> Iterator[Stream]:
    """Yield each gap-free segment of 3 steps or more, interpolated at the times k / `rate_hz`."""
    boundaries = np.flatnonzero(np.diff(stream.times) > MAX_GAP_SECONDS + 1e-3) + 1
    for start, end in zip([0, *boundaries], [*boundaries, len(stream)], strict=True):
        segment = stream[start:end]
        if len(segment) < 2:
            continue
        first, last = np.rint(segment.times[[0, -1]] * rate_hz)
        if last - first >= 2:
            times = np.arange(first, last + 1) / rate_hz
            positions = np.interp(times, segment.times, np.arange(len(segment)))
            yield Stream(times, interpolate_rows(segment.values, positions))


def interpolate_rows(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate `values` (T, ...) linearly at fractional row indices, giving float32."""
    lower, upper = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    weights = (positions - lower).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[lower].astype(np.float32) * (1 - weights) + values[upper] * weights


def smooth_rows(values: np.ndarray, sigma: float) -> np.ndarray:
    """Filter `values` (T, D) along T with a Gaussian of `sigma` rows, giving float32."""
    kernel = cv2.getGaussianKernel(2 * round(2.5 * sigma) + 1, sigma)
    rows = np.ascontiguousarray(values, np.float32)
    return cv2.sepFilter2D(rows, -1, np.ones(1), kernel, borderType=cv2.BORDER_REFLECT)


def build_blur_matrix(sigma: float) -> np.ndarray:
    """Return B (32, 32), such that `B @ frame @ B.T` is a Gaussian blur of `sigma` pixels."""
    pixels = np.arange(FRAME_SIDE)
    weights = np.exp(-0.5 * np.minimum(((pixels - pixels[:, None]) / sigma) ** 2, 50))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_ILLUMINATION_BLUR = build_blur_matrix(5)


def compute_mouth_inputs(frames: np.ndarray) -> np.ndarray:
    """Convert mouth frames (S, 32, 32) at STEP_RATE_HZ to input images (S, 24, 24, 4).

    The channels are the contrast-normalized log intensity, its change to the next frame, and the
    vertical and horizontal normal flow, which depend little on whose mouth it is.
    """
    images = np.log(frames.astype(np.float32) + _DARK_LEVEL)
    images -= _ILLUMINATION_BLUR @ images @ _ILLUMINATION_BLUR.T
    power = np.square(images[_CROP]).mean(axis=(1, 2))[:, None]
    images /= np.sqrt(smooth_rows(power, 6) + _MIN_CONTRAST**2)[..., None]
    following = np.concatenate([images[1:], images[-1:]])
    change = (following - images)[_CROP]
    total = images + following
    down = (total[:, 2:] - total[:, :-2])[:, 4:28, 4:28] / 4
    across = (total[:, :, 2:] - total[:, :, :-2])[:, 5:29, 3:27] / 4
    speed = 2 * change / (down * down + across * across + 0.15)
    channels = images[_CROP], 3 * change, speed * down, speed * across
    return np.stack([channels[0], *(2 * np.tanh(c / 2) for c in channels[1:])], axis=-1)


def pool_band_energies(mel: np.ndarray) -> np.ndarray:
    """Convert log mel energies (T, 40) at 100 Hz to smoothed energies (T, AUDIO_BAND_COUNT)."""
    energies = np.exp(mel.astype(np.float32)).reshape(len(mel), AUDIO_BAND_COUNT, -1)
    return smooth_rows(energies.mean(axis=2), 0.6)


def compute_audio_inputs(energies: np.ndarray) -> np.ndarray:
    """Convert band energies (A, 20) at AUDIO_STEP_RATE_HZ to log levels without the channel.

    Each band is divided by its mean over about two seconds, which removes gain and equalization.
    """
    local_mean = smooth_rows(energies, AUDIO_STEP_RATE_HZ)
    floor = _ENERGY_FLOOR * local_mean + _SPECTRAL_FLOOR * local_mean.mean(axis=1, keepdims=True)
    levels = np.log(energies + floor + 1e-30)
    return (levels - smooth_rows(levels, AUDIO_STEP_RATE_HZ / 2)) / 2
