"""Synthetic non-speech signals at 16 kHz with unit RMS. They share no code with VAD training."""

import numpy as np


def get_times(seconds):
    return np.arange(round(16_000 * seconds)) / 16_000


def normalize_rms(samples):
    return samples / np.sqrt(np.mean(samples**2))


def sum_sines(times, frequencies):
    return sum(np.sin(2 * np.pi * frequency * times) for frequency in frequencies)


def synthesize_noise(seconds, seed=0):
    return np.random.default_rng(seed).standard_normal(round(16_000 * seconds))


def synthesize_beep(seconds):
    return normalize_rms(sum_sines(get_times(seconds), [1000]))


def synthesize_ring_tone(seconds):
    times = get_times(seconds)
    return normalize_rms(sum_sines(times, [440, 480]) * (times % 6 < 2))


def synthesize_dtmf(seconds):
    times = get_times(seconds)
    keys = np.random.default_rng(0).integers(3, size=(2, 1000))[:, (times / 0.2).astype(int)]
    frequencies = np.array([697, 770, 852])[keys[0]], np.array([1209, 1336, 1477])[keys[1]]
    return normalize_rms(sum_sines(times, frequencies) * (times % 0.2 < 0.12))


def synthesize_hum(seconds):
    times = get_times(seconds)
    return normalize_rms(sum(np.sin(2 * np.pi * 50 * k * times) / k for k in range(1, 8)))


def synthesize_music(seconds):
    """A plucked melody over a bass line and a hi-hat."""
    times = get_times(seconds)
    music = 0.3 * synthesize_noise(seconds) * np.exp(-60 * (times % 0.5))
    for root_hz, note_seconds in (330, 0.25), (110, 1.0):
        scale = np.random.default_rng(root_hz).choice([0, 2, 4, 7, 9, 12], 1000)
        pitch_hz = root_hz * 2 ** (scale[(times / note_seconds).astype(int)] / 12)
        note = sum(np.sin(2 * np.pi * k * pitch_hz * times) / k for k in range(1, 7))
        music += note * np.exp(-4 * (times % note_seconds))
    return normalize_rms(music)
