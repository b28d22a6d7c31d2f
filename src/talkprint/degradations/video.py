"""Video degradations that apply to the whole frame."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from talkprint.degradations.base import Event, ParametricDegradation
from talkprint.media import Sound, VideoFrame
from talkprint.media.video_frame import build_scaling_matrix

_SENSOR_NOISE_STD = 2.0  # gray levels
_NOISE_LEVELS_PER_STD = 32  # the quantization of Gaussian noise in a uint8 buffer
_MOTION_FREQUENCIES_HZ = 0.4, 0.9, 2.0, 4.5  # from arm sway to the syllable rate
# Per homography element (scale and shear, translation, perspective), relative to the frame height.
_MOTION_AMPLITUDES = np.array([[0.03, 0.03, 0.03], [0.03, 0.03, 0.03], [0.06, 0.06, 0]])
_FLICKER_AMPLITUDE = 0.04


def _transform_frames(
    events: Iterable[Event], transform: Callable[[VideoFrame], np.ndarray]
) -> Iterator[Event]:
    for event in events:
        if isinstance(event, VideoFrame):
            yield VideoFrame.from_array(event.time, transform(event))
        else:
            yield event


def _slice_noise(buffer: np.ndarray, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random view of `buffer` (2 * pixels.size,): ten times faster than new noise."""
    return buffer[rng.integers(pixels.size) :][: pixels.size].reshape(pixels.shape)


@dataclass(frozen=True)
class LowResolution(ParametricDegradation):
    """Downscales frames to fit `width` x `height` in either orientation, keeping the aspect."""

    name = "size"
    parameter_range = 8, 8192
    width: float = 128
    height: float = 96

    @property
    def label(self) -> str:
        return f"{self.name}@{self.width:g}x{self.height:g}"

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return _transform_frames(events, self._downscale_frame)

    def _downscale_frame(self, frame: VideoFrame) -> np.ndarray:
        size, max_size = (frame.width, frame.height), (self.width, self.height)
        scale = max(1, max(size) / max(max_size), min(size) / min(max_size))
        width, height = (max(1, round(side / scale)) for side in size)
        return frame.crop(build_scaling_matrix(scale, scale)[:2], (width, height))


@dataclass(frozen=True)
class DimLight(ParametricDegradation):
    """Multiplies pixels by `gain`, adds sensor noise of 2 gray levels and rounds to 8 bits."""

    name = "dim"
    gain: float = 0.2

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        @lru_cache(maxsize=1)
        def draw_noise_buffer(frame_size: int) -> np.ndarray:
            noise = rng.standard_normal(2 * frame_size, np.float32)
            return np.rint(128 + _NOISE_LEVELS_PER_STD * noise).clip(0, 255).astype(np.uint8)

        def dim_frame(frame: VideoFrame) -> np.ndarray:
            pixels, noise_gain = frame.rgb(), _SENSOR_NOISE_STD / _NOISE_LEVELS_PER_STD
            noise = _slice_noise(draw_noise_buffer(pixels.size), pixels, rng)
            return cv2.addWeighted(pixels, self.gain, noise, noise_gain, -128 * noise_gain)

        return _transform_frames(events, dim_frame)


@dataclass(frozen=True)
class ColorCast(ParametricDegradation):
    """Multiplies red by 1 + `warmth` and blue by 1 - `warmth`."""

    name = "cast"
    parameter_range = -1, 1
    warmth: float = 0.25

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        gains = np.diag([1 + self.warmth, 1, 1 - self.warmth])
        return _transform_frames(events, lambda frame: cv2.transform(frame.rgb(), gains))


@dataclass(frozen=True)
class Blur(ParametricDegradation):
    """A Gaussian blur whose standard deviation is `sigma_percent` of the frame's shorter side."""

    name = "blur"
    parameter_range = 0.01, 20
    sigma_percent: float = 1.0

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return _transform_frames(events, self._blur_frame)

    def _blur_frame(self, frame: VideoFrame) -> np.ndarray:
        size = frame.width, frame.height
        sigma = self.sigma_percent / 100 * min(size)
        # A wide kernel removes high frequencies, so it can be applied to a downscaled frame.
        scale = 2 ** int(np.log2(max(1, sigma / 1.5)))
        width, height = (round(side / scale) for side in size)
        transform = build_scaling_matrix(frame.width / width, frame.height / height)[:2]
        downscaled = frame.crop(transform, (width, height))
        return cv2.resize(cv2.GaussianBlur(downscaled, (0, 0), sigma / scale), size)


@dataclass(frozen=True)
class DroppedFrames(ParametricDegradation):
    """Drops each frame with `probability`. The remaining frames keep their timestamps."""

    name = "drop"
    probability: float = 0.5

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return (e for e in events if isinstance(e, Sound) or rng.random() >= self.probability)


@dataclass(frozen=True)
class NoVideo(ParametricDegradation):
    """Removes the video stream."""

    name = "no-picture"

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return (event for event in events if isinstance(event, Sound))


@dataclass(frozen=True)
class StillImage(ParametricDegradation):
    """Simulates a hand-held print of one random frame. The audio is unchanged.

    Attributes:
        motion_scale: Scales the perspective motion and the flicker.
        noise_std: The sensor noise, in gray levels.
    """

    name = "still"
    parameter_range = 0, 30
    motion_scale: float = 1.0
    noise_std: float = 4.0

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        times: list[float] = []
        for event in events:
            if isinstance(event, VideoFrame):
                times.append(event.time)
                if rng.integers(len(times)) == 0:  # reservoir sampling
                    selected_frame = event
            else:
                yield event
        if times:
            yield from self._render_frames(selected_frame.rgb(), np.array(times), rng)

    def _render_frames(
        self, pixels: np.ndarray, times: np.ndarray, rng: np.random.Generator
    ) -> Iterator[VideoFrame]:
        height, width = pixels.shape[:2]
        to_pixels = np.array([[height, 0, width / 2], [0, height, height / 2], [0, 0, 1]])
        # Ten trajectories: the nine elements of the homography, then the brightness.
        frequencies = _MOTION_FREQUENCIES_HZ * rng.uniform(
            0.7, 1.3, (10, len(_MOTION_FREQUENCIES_HZ))
        )
        phases = 2 * np.pi * (times[:, None, None] * frequencies + rng.random(frequencies.shape))
        sinusoids = np.sin(phases) * _MOTION_FREQUENCIES_HZ[0] / frequencies
        trajectories = self.motion_scale * sinusoids.sum(axis=2)
        unit_noise = rng.standard_normal(2 * pixels.size, np.float32)
        noise_buffer = np.rint(self.noise_std * unit_noise).astype(np.int16)
        for time, offsets in zip(times.tolist(), trajectories, strict=True):
            pose = np.eye(3) + _MOTION_AMPLITUDES * offsets[:9].reshape(3, 3)
            homography = to_pixels @ pose @ np.linalg.inv(to_pixels)
            warped = cv2.warpPerspective(
                pixels, homography, (width, height), borderMode=cv2.BORDER_REPLICATE
            )
            gain, noise = (
                1 + _FLICKER_AMPLITUDE * offsets[9],
                _slice_noise(noise_buffer, pixels, rng),
            )
            rendered = cv2.addWeighted(warped, gain, noise, 1, 0, dtype=cv2.CV_8U)
            yield VideoFrame.from_array(time, rendered)
