"""Models that recognize tones: speaker i is a sine at FREQUENCIES[i]."""

import io
import wave

import numpy as np

from talkprint.features.speakers.segmentation import FRAME_SAMPLES, POWERSET, WINDOW_FRAMES
from talkprint.media import SAMPLE_RATE, Clip, Sound

FREQUENCIES = np.array([1000, 2000, 3000])


def synthesize_tones(turns, duration):
    """Return the samples of (start, end, speaker index) turns."""
    times = np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
    samples = np.zeros(len(times), np.float32)
    for start, end, index in turns:
        rows = slice(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
        samples[rows] += 0.1 * np.sin(2 * np.pi * FREQUENCIES[index] * times[rows])
    return samples


def split_blocks(samples, block_seconds):
    step = round(block_seconds * SAMPLE_RATE)
    return [Sound(i / SAMPLE_RATE, samples[i : i + step]) for i in range(0, len(samples), step)]


def measure_amplitudes(frames):
    phases = np.outer(np.arange(frames.shape[-1]), FREQUENCIES) * (2j * np.pi / SAMPLE_RATE)
    return np.abs(frames @ np.exp(phases)) * 2 / frames.shape[-1]


class ToneSegmenter:
    """Like the network, it orders its local speakers differently from one window to the next."""

    fingerprint = "tone-segmenter"

    def __init__(self):
        self.window_count = 0

    def segment_windows(self, windows):
        frames = windows[:, 360 : 360 + WINDOW_FRAMES * FRAME_SAMPLES]
        is_active = measure_amplitudes(frames.reshape(len(windows), -1, FRAME_SAMPLES)) > 0.05
        for window in is_active:
            self.window_count += 1
            window[:] = np.roll(window, self.window_count, axis=1)
        return np.where((is_active[:, :, None] == POWERSET).all(axis=3), 0, -20.0)


class ToneEmbedder:
    """Its noise has the level that the clustering model expects of a segment of that length."""

    fingerprint = "tone-embedder"

    def __init__(self):
        self.sample_count = 0

    def embed_audio(self, samples):
        self.sample_count += len(samples)
        frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
        amplitudes = measure_amplitudes(frames).mean(axis=0)
        noise = np.random.default_rng(self.sample_count).standard_normal(400) / 20
        noise *= np.sqrt(SAMPLE_RATE / len(samples))
        return np.concatenate([amplitudes / (np.linalg.norm(amplitudes) + 1e-9), noise])


def create_tone_clip(turns, duration):
    return Clip(audio=synthesize_tones(turns, duration), sample_rate=SAMPLE_RATE, name="tones")


def encode_wav(samples):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return buffer.getvalue()
