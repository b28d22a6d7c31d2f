"""Random tones, music and noise: the synthetic negative examples of scripts/train_vad.py.

Each `synthesize_*` function returns `sample_count` samples at 16 kHz, at an arbitrary level.
"""

import numpy as np
from scipy.signal import fftconvolve

SAMPLE_RATE = 16_000
WAVETABLE_SIZE = 512
DTMF_ROW_HZ, DTMF_COLUMN_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
CALL_PROGRESS_HZ = (440, 480), (350, 440), (480, 620), (400, 450), (425,), (1000,), (1400,)
CHORD_SEMITONES = (0,), (0,), (0,), (0, 7), (0, 12), (0, 4, 7), (0, 3, 7), (0, 4, 7, 10)


def draw_log_uniform(rng, minimum, maximum):
    return float(np.exp(rng.uniform(np.log(minimum), np.log(maximum))))


def draw_smooth_curve(rng, length, knot_count):
    """Return a piecewise linear curve through standard normal knots."""
    knots = rng.standard_normal(knot_count + 1)
    return np.interp(np.linspace(0, knot_count, length), np.arange(knot_count + 1), knots)


def draw_harmonic_amplitudes(rng):
    harmonics = np.arange(1, WAVETABLE_SIZE // 4)
    amplitudes = harmonics ** -rng.uniform(0.3, 3) * rng.lognormal(0, rng.random(), len(harmonics))
    amplitudes *= np.exp(rng.uniform(0, 1.5) * draw_smooth_curve(rng, len(harmonics), 30))
    if rng.random() < 0.25:
        amplitudes[1::2] *= rng.uniform(0, 0.2)  # clarinet, square wave
    return amplitudes


def render_oscillator(amplitudes, frequency_hz):
    """Return a band-limited periodic wave with the instantaneous `frequency_hz` (samples,)."""
    harmonic_count = max(1, int(SAMPLE_RATE / 2 / frequency_hz.max()))
    table = np.fft.irfft(np.r_[0, 1j * amplitudes[:harmonic_count]], 8 * WAVETABLE_SIZE)
    phase = np.cumsum(frequency_hz * (len(table) / SAMPLE_RATE)).astype(int)
    return table[phase % len(table)] / table.std()


def synthesize_colored_noise(rng, sample_count):
    log_hz = np.log(np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) + 40)
    ripple = np.interp(log_hz, np.linspace(3.5, 9, 14), rng.normal(0, rng.uniform(0, 1.2), 14))
    response = np.exp(ripple - rng.uniform(-0.3, 1.2) * log_hz)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(sample_count)) * response, sample_count)
    return noise / noise.std()


def synthesize_stationary_noise(rng, sample_count):
    if rng.random() < 0.4:
        return rng.standard_normal(sample_count)
    return synthesize_colored_noise(rng, sample_count)


def synthesize_hum(rng, sample_count):
    """Mains hum, a motor or a siren, with optional amplitude modulation."""
    times = np.arange(sample_count) / SAMPLE_RATE
    pitch_hz = rng.choice([50, 60, 100, 120, draw_log_uniform(rng, 30, 1200)])
    sweep = rng.choice([0, 0, 0.03, 0.3]) * np.sin(draw_log_uniform(rng, 0.5, 20) * times)
    hum = render_oscillator(draw_harmonic_amplitudes(rng), pitch_hz * np.exp(sweep))
    return hum * (1 + rng.choice([0, rng.random()]) * np.sin(rng.uniform(3, 60) * times))


def synthesize_tones(rng, sample_count):
    """Beeps, ring and busy tones, DTMF digits or chirps."""
    output, start, kind = np.zeros(sample_count), 0, rng.integers(4)
    on_seconds, off_seconds = draw_log_uniform(rng, 0.05, 2), draw_log_uniform(rng, 0.02, 0.7)
    frequencies = CALL_PROGRESS_HZ[rng.integers(len(CALL_PROGRESS_HZ))]
    drive = rng.choice([0.01, 0.01, 1, 5])
    while start < sample_count:
        if kind == 1:
            frequencies = rng.choice(DTMF_ROW_HZ), rng.choice(DTMF_COLUMN_HZ)
        elif kind > 1 and (not start or rng.random() < 0.5):
            frequencies = [draw_log_uniform(rng, 100, 5000) for _ in range(rng.integers(1, 3))]
        times = np.arange(min(sample_count - start, on_seconds * SAMPLE_RATE)) / SAMPLE_RATE
        chirp = 1 + (kind == 3) * rng.uniform(-0.4, 1) * times / on_seconds
        tone = sum(np.sin(2 * np.pi * hz * times * chirp) for hz in frequencies)
        output[start : start + len(tone)] = np.tanh(drive * tone)[: sample_count - start]
        start += len(tone) + round(off_seconds * SAMPLE_RATE)
    return output


def synthesize_instrument(rng, sample_count):
    """A melody or chords: plucked, struck or sustained notes, with vibrato and glides."""
    output, start = np.zeros(sample_count), 0
    bright = draw_harmonic_amplitudes(rng)
    dull = bright * np.exp(-rng.uniform(0, 0.8) * np.arange(len(bright)))
    root_hz, beat_seconds = draw_log_uniform(rng, 55, 1000), draw_log_uniform(rng, 0.09, 0.6)
    attack_seconds, decay_seconds = draw_log_uniform(rng, 0.002, 0.1), draw_log_uniform(rng, 0.1, 6)
    vibrato, glide_seconds = rng.choice([0, 0, 0.005, 0.02]), rng.choice([1e-4, 1e-4, 1e-4, 0.03])
    chord, sustain = CHORD_SEMITONES[rng.integers(len(CHORD_SEMITONES))], rng.uniform(0.6, 2.2)
    breath, semitone = rng.choice([0, 0, 0.03, 0.15]), 0
    while start < sample_count:
        seconds = beat_seconds * rng.choice([1, 1, 1, 2, 2, 3, 4])
        times = np.arange(min(sample_count - start, int(seconds * sustain * SAMPLE_RATE)))
        times = times / SAMPLE_RATE
        step = rng.integers(-5, 6) - semitone // 5
        semitone += step
        pitch = 2 ** ((semitone - step * np.exp(-times / glide_seconds)) / 12)
        pitch_hz = root_hz * pitch * (1 + vibrato * np.sin(rng.uniform(28, 42) * times))
        envelope = (1 - np.exp(-times / attack_seconds)) * np.exp(-times / decay_seconds)
        envelope *= np.minimum(1, (times[-1] - times) / 0.03) * rng.uniform(0.4, 1)
        brightness = np.exp(-3 * times / decay_seconds)
        note = breath * rng.standard_normal(len(times))
        for interval in chord if rng.random() < 0.9 else ():
            note_hz = np.minimum(pitch_hz * 2 ** (interval / 12), 7000)
            note += brightness * render_oscillator(bright, note_hz)
            note += (1 - brightness) * render_oscillator(dull, note_hz)
        output[start : start + len(times)] += envelope * note
        start += int(seconds * SAMPLE_RATE)
    return output


def synthesize_percussion(rng, sample_count):
    """Drums, bells, knocks and clicks, on a beat or at random times."""
    times, hits = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE, []
    for _ in range(rng.integers(1, 5)):
        partials_hz = draw_log_uniform(rng, 45, 1500) * rng.uniform(1, 5, rng.integers(1, 6))
        bent_times = times + rng.choice([0, 0.03]) * (1 - np.exp(-times / 0.03))
        hit = np.sin(2 * np.pi * np.outer(bent_times, partials_hz)).sum(axis=1) * rng.integers(2)
        hit += draw_log_uniform(rng, 0.02, 2) * synthesize_colored_noise(rng, len(times))
        hits.append(hit * np.exp(-times / draw_log_uniform(rng, 0.005, 0.2)))
    output, start = np.zeros(sample_count + len(times)), 0
    beat_seconds, jitter = draw_log_uniform(rng, 0.08, 0.5), rng.choice([0, 0.6])
    while start < sample_count:
        output[start : start + len(times)] += hits[rng.integers(len(hits))] * rng.uniform(0.3, 1)
        start += int(beat_seconds * rng.lognormal(0, jitter) * SAMPLE_RATE)
    return output[:sample_count]


def synthesize_modulated_noise(rng, sample_count):
    """Wind, traffic, rustling or breathing."""
    knot_count = int(draw_log_uniform(rng, 0.5, 15) * sample_count / SAMPLE_RATE) + 1
    return sum(
        synthesize_colored_noise(rng, sample_count)
        * np.exp(rng.uniform(0.3, 2) * draw_smooth_curve(rng, sample_count, knot_count))
        for _ in range(rng.integers(1, 3))
    )


def add_reverberation(rng, samples):
    decay_seconds = draw_log_uniform(rng, 0.02, 0.15)
    times = np.arange(int(6 * decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.standard_normal(len(times)) * np.exp(-times / decay_seconds)
    response *= draw_log_uniform(rng, 0.15, 1.5) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)]
