"""A source-filter voice: glottal pulses and noise, shaped by moving formants."""

import numpy as np

from talkprint.media import SAMPLE_RATE
from talkprint.synthetic.articulation import Trajectory, wander

_WINDOW_LENGTH = 320
_HOP_LENGTH = _WINDOW_LENGTH // 2
_FFT_SIZE = 1024  # holds a window and the resonators' impulse response
_BIN_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_UNIT_DELAY = np.exp(-2j * np.pi * _BIN_HZ / SAMPLE_RATE)
_UPPER_FORMANTS = (3400, 4400, 5400, 6300)
_BANDWIDTHS = np.array([80, 100, 140, 200, 280, 400, 500])
_NOISE_AMPLITUDE = 0.002  # relative to the peak


class Voice:
    """`pitch_level`, from 0 to 1, raises the F0 and shortens the vocal tract."""

    def __init__(self, rng: np.random.Generator, pitch_level: float) -> None:
        self._pitch = 90 * 2.6**pitch_level
        self._tract_scale = 0.88 + 0.28 * pitch_level + rng.uniform(-0.03, 0.03)
        self._formant_scales = self._tract_scale * np.exp(rng.normal(0, 0.1, len(_BANDWIDTHS)))
        self._bandwidths = _BANDWIDTHS * np.exp(rng.normal(0, 0.5, len(_BANDWIDTHS)))
        self._aspiration = np.exp(rng.uniform(-4.5, -0.7))
        self._intonation_depth = rng.uniform(0.05, 0.4)
        tilt = 1 / (1 - rng.uniform(0.8, 0.97) * _UNIT_DELAY)
        equalizer = np.interp(_BIN_HZ, np.linspace(0, SAMPLE_RATE / 2, 14), rng.normal(0, 0.5, 14))
        self._source_spectrum = (
            tilt * np.exp(equalizer) * (1 - _UNIT_DELAY) / (1 - 0.97 * _UNIT_DELAY)
        )

    def speak(
        self, trajectory: Trajectory, sample_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the audio (sample_count,), float32 at SAMPLE_RATE."""
        times = np.arange(sample_count) / SAMPLE_RATE
        hop_times = np.arange(0, sample_count + _HOP_LENGTH, _HOP_LENGTH) / SAMPLE_RATE
        source = self._generate_pulses(times, rng) + self._aspiration * rng.standard_normal(
            sample_count
        )
        voiced = _apply_filters(source, self._compute_tract_response(trajectory, hop_times))
        frication_hz = trajectory.at("frication_hz", hop_times)[:, None] * self._tract_scale
        frication = _apply_filters(
            rng.standard_normal(sample_count), 1 / (1 + ((_BIN_HZ - frication_hz) / 700) ** 2)
        )
        audio = voiced * trajectory.at("voicing", times) + frication * trajectory.at(
            "frication", times
        )
        audio *= 1 + 0.3 * wander(times, 1.2, rng)
        audio /= max(np.abs(audio).max(), 1)
        audio += _NOISE_AMPLITUDE * rng.standard_normal(sample_count)
        return (rng.uniform(0.4, 0.7) * audio).astype(np.float32)

    def _generate_pulses(self, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a band-limited impulse train of unit power, with jitter and F0 declination."""
        intonation = self._intonation_depth * (wander(times, 1.3, rng) + 0.5 - times / times[-1])
        pitch = self._pitch * np.exp(
            intonation + 0.012 * wander(times, 25, rng) + rng.normal(0, 0.02)
        )
        half_phase = np.pi * (pitch.cumsum() / SAMPLE_RATE % 1) + 1e-9
        harmonics = SAMPLE_RATE // 2 // pitch
        cosines = np.sin((2 * harmonics + 1) * half_phase) / (2 * np.sin(half_phase)) - 0.5
        return cosines / np.sqrt(harmonics / 2)

    def _compute_tract_response(self, trajectory: Trajectory, times: np.ndarray) -> np.ndarray:
        """Return the complex response (times, bins) of two-pole resonators in cascade."""
        formants = [
            *(trajectory.at(f, times)[:, None] for f in ("f1", "f2", "f3")),
            *_UPPER_FORMANTS,
        ]
        response = self._source_spectrum
        for formant_hz, scale, width in zip(
            formants, self._formant_scales, self._bandwidths, strict=True
        ):
            radius = np.exp(-np.pi * width / SAMPLE_RATE)
            cosine = np.cos(2 * np.pi * np.minimum(formant_hz * scale / SAMPLE_RATE, 0.45))
            response = response / (
                1 - 2 * radius * cosine * _UNIT_DELAY + (radius * _UNIT_DELAY) ** 2
            )
        return response


def _apply_filters(source: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Filter `source` by overlap-add with `responses` (hops, bins), scaled to unit power."""
    responses = responses / np.sqrt(np.mean(np.abs(responses) ** 2, axis=1, keepdims=True))
    padded = np.pad(source, (_HOP_LENGTH, _WINDOW_LENGTH))
    windows = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW_LENGTH)[::_HOP_LENGTH][
        : len(responses)
    ]
    spectra = np.fft.rfft(windows * np.hanning(_WINDOW_LENGTH + 1)[:-1], _FFT_SIZE)
    audio = np.zeros(len(padded) + _FFT_SIZE)
    for hop, frame in enumerate(np.fft.irfft(spectra * responses)):
        audio[hop * _HOP_LENGTH : hop * _HOP_LENGTH + _FFT_SIZE] += frame
    return audio[_HOP_LENGTH : _HOP_LENGTH + len(source)]
