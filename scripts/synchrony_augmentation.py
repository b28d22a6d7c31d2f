"""Random training windows for train_synchrony.py: one time span, as other devices record it."""

from dataclasses import dataclass

import cv2
import numpy as np

from talkprint.features.streams import Stream
from talkprint.features.synchrony import OFFSETS_MS
from talkprint.features.synchrony_inputs import (
    AUDIO_BAND_COUNT,
    AUDIO_STEP_RATE_HZ,
    FRAME_SIDE,
    STEP_RATE_HZ,
    build_blur_matrix,
    compute_audio_inputs,
    compute_mouth_inputs,
    interpolate_rows,
    smooth_rows,
)

WINDOW_STEPS = 44
MAX_OFFSET_STEPS = len(OFFSETS_MS) // 2
Y, X = np.meshgrid(*[np.linspace(-1, 1, FRAME_SIDE, dtype=np.float32)] * 2, indexing="ij")
HOMOGENEOUS_GRID = np.stack([X, Y, np.ones_like(X)]).reshape(3, -1)
DEPTH = np.exp(-3 * X**2) * (1 - 0.5 * Y) - 0.6  # a head turn displaces each pixel in proportion
SENSOR_NOISE = np.random.default_rng(0).standard_normal((4096, *X.shape), np.float32)


@dataclass(frozen=True, eq=False)
class Utterance:
    """One training clip. `energies` (T, 20) are the recording, then its reverberant versions."""

    speaker: str
    text: str | None
    mouth_frames: Stream
    energies: list[Stream]


def sample_window(utterance, noises, babble, rng):
    """Return mouth inputs (S, 24, 24, 4), and audio inputs that extend past both of their ends."""
    speed = np.exp(rng.uniform(-0.25, 0.25))
    first, last = utterance.mouth_frames.times[[0, -1]]
    start = rng.uniform(*sorted((first, last - speed * WINDOW_STEPS / STEP_RATE_HZ)))
    steps = np.arange(-MAX_OFFSET_STEPS, 2 * WINDOW_STEPS + MAX_OFFSET_STEPS)
    tempo_variation = 5 * smooth_rows(rng.normal(size=(len(steps), 1)), 8)[:, 0]
    times = start + speed * (steps + tempo_variation) / AUDIO_STEP_RATE_HZ
    frame_times = times[MAX_OFFSET_STEPS:-MAX_OFFSET_STEPS:2]
    frames = sample_linearly(reduce_frame_rate(utterance.mouth_frames, rng), frame_times)
    frames = change_lighting(change_pose(frames, rng), rng)

    energies = utterance.energies[rng.integers(len(utterance.energies)) * (rng.random() < 0.5)]
    values = change_channel(add_noise(energies.values, noises, babble, rng), rng)
    audio_inputs = compute_audio_inputs(sample_linearly(Stream(energies.times, values), times))
    if rng.random() < 0.3:  # frequency masking
        band = rng.integers(AUDIO_BAND_COUNT - 2)
        audio_inputs[:, band : band + rng.integers(1, 5)] = 0
    return compute_mouth_inputs(frames), audio_inputs.astype(np.float32)


def sample_linearly(stream, times):
    return interpolate_rows(stream.values, np.interp(times, stream.times, np.arange(len(stream))))


def reduce_frame_rate(frames, rng):
    if rng.random() < 0.75:
        return frames
    intervals = (frames.times + rng.random()) * rng.uniform(12, 22)
    return frames[np.unique(intervals.astype(int), return_index=True)[1]]


def change_pose(frames, rng):
    """Mirror, scale, roll, shear, shift and turn the mouth, add tracking jitter, and blur."""
    roll = rng.normal(0, 0.08)
    rotation = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    width = np.exp(rng.normal(0.04, 0.1)) * rng.choice([-1, 1])
    linear = rotation @ [[width, rng.normal(0, 0.07)], [rng.normal(0, 0.07), 1]]
    affine = np.column_stack([np.exp(rng.normal(0, 0.09)) * linear, rng.normal(0, [0.12, 0.1])])
    drift, tremor = rng.normal(size=(2, len(frames), 6))
    jitter = (2.7 * smooth_rows(drift, 4) + 0.15 * tremor).reshape(-1, 2, 3) * [0.02, 0.02, 0.04]
    affines = (affine + rng.exponential(0.6) * jitter).astype(np.float32)
    if rng.random() < 0.3:  # or a photograph stretched at the syllable rate would look like speech
        affines[:, 1, 1:] += smooth_rows(rng.normal(size=(len(frames), 1)), 2) * rng.normal(
            0, 0.2, 2
        )
    grid = affines @ HOMOGENEOUS_GRID
    grid[:, 0] += rng.normal(0, 0.17) * DEPTH.ravel()
    pixels = (grid.clip(-1, 1) + 1) * ((FRAME_SIDE - 1) / 2)
    pixels[:, 1] += FRAME_SIDE * np.arange(len(frames))[:, None]
    stacked, x, y = (array.reshape(-1, FRAME_SIDE) for array in (frames, *pixels.swapaxes(0, 1)))
    frames = cv2.remap(stacked, x, y, cv2.INTER_LINEAR).reshape(frames.shape)
    if rng.random() < 0.6:
        blur = build_blur_matrix(rng.uniform(0.05, 1.4))
        frames = blur @ frames @ blur.T
    return frames


def change_lighting(frames, rng):
    """Change gamma and gain, cast a shadow, show background beside the cheek, and add noise."""
    gamma, gain = float(np.exp(rng.normal(0, 0.3))), rng.uniform(0.5, 1.1)
    frames = np.exp(gamma * np.log(frames / 255 + 1e-3)) * (255 * gain)
    if rng.random() < 0.5:
        distance = X * rng.choice([-1, 1]) + rng.normal(0, 0.5) * Y + rng.normal(0, 0.3) * Y**2
        shadow = compute_soft_mask(distance - rng.uniform(0, 0.8), rng.uniform(3, 20))
        frames *= 1 - rng.uniform(0, 0.8) * shadow
    if rng.random() < 0.2:
        mask = compute_soft_mask(X * rng.choice([-1, 1]) + 0.3 * Y - rng.uniform(0.45, 0.9), 20)
        frames += mask * (rng.uniform(0, 255) - frames)
    noise = SENSOR_NOISE[rng.integers(len(SENSOR_NOISE) - len(frames)) :][: len(frames)]
    return (frames + rng.exponential(1) * noise).clip(0, 255)


def compute_soft_mask(distance, sharpness):
    return (0.5 + 0.5 * np.tanh(sharpness * distance / 2)).astype(np.float32)


def add_noise(energies, noises, babble, rng):
    """Add one of `noises`, or 2 to 5 of `babble`, at -3 to 25 dB to half of the windows."""
    if rng.random() < 0.5:
        return energies
    sources, count = (noises, 1) if rng.random() < 0.6 else (babble, rng.integers(2, 6))
    noise = np.zeros_like(energies)
    for index in rng.integers(len(sources), size=count):
        rows = rng.integers(len(sources[index])) + np.arange(len(energies))
        noise += sources[index].take(rows, axis=0, mode="wrap") / sources[index].mean()
    return energies + noise * energies.mean() / noise.mean() * 10 ** (-rng.uniform(-3, 25) / 10)


def change_channel(energies, rng):
    """Warp the frequency axis, compress or expand the dynamics, and sometimes limit the band."""
    bands = np.arange(AUDIO_BAND_COUNT) * np.exp(rng.normal(0, 0.05)) + rng.normal(0, 0.4)
    levels = interpolate_rows(np.log(energies).T, bands.clip(0, AUDIO_BAND_COUNT - 1)).T
    energies = np.exp(levels * np.exp(rng.normal(0, 0.15)))
    if rng.random() < 0.15:
        energies[:, rng.integers(13, 19) :] *= 1e-4
    return energies
