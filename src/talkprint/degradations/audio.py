"""Audio degradations: additive noise, reverberation, band limiting and a missing stream."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from talkprint.core.types import Modality
from talkprint.degradations.base import Event, ParametricDegradation, validate_range
from talkprint.degradations.noise_sources import NoiseFiles, WhiteNoise
from talkprint.media import SAMPLE_RATE, Sound, VideoFrame

_MAX_SNR_OFFSET_DB = 10
_SNR_STEP_RANGE_SECONDS = 0.5, 1.5
_RT60_RANGE_SECONDS = 0.2, 0.6
_IMPULSE_RESPONSE_SAMPLES = 4096
_PRE_RINGING_SAMPLES = 64  # of the zero-phase microphone response
_MICROPHONE_RIPPLE_STD_DB = 1.5  # of each of four cosine terms of the frequency response


@dataclass(frozen=True)
class Noise:
    """Additive noise. The sum is not clipped.

    Attributes:
        snr: In dB, from the powers over the whole clip, pauses included.
        varying: Whether the SNR changes to a new level within 10 dB of `snr` every 0.5 to 1.5 s.
    """

    modality: ClassVar[Modality] = Modality.AUDIO
    source: WhiteNoise | NoiseFiles
    snr: float
    varying: bool = False

    def __post_init__(self) -> None:
        validate_range("The SNR in dB", self.snr, -60, 120)

    @property
    def label(self) -> str:
        return f"{self.source.name}@{self.snr:g}{'~' * self.varying}"

    @property
    def key(self) -> str:
        return f"{self.source.key}@{float(self.snr)}{'~' * self.varying}"

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return _transform_waveform(events, lambda samples: self.mix_samples(samples, rng))

    def mix_samples(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return `samples` (N,) at `SAMPLE_RATE` plus the noise, as float32."""
        noise = self.source.draw_samples(len(samples), rng)
        snr_db = self.snr + (_draw_snr_offsets(len(samples), rng) if self.varying else 0)
        scale = samples.std(dtype=float) / (noise.std(dtype=float) or 1)
        return (samples + noise * (scale * 10 ** (-snr_db / 20))).astype(np.float32)


@dataclass(frozen=True)
class Reverberation(ParametricDegradation):
    """A random room and microphone response, with the direct-to-reverberant ratio `drr_db`."""

    name = "room"
    modality = Modality.AUDIO
    parameter_range = -20, 60
    drr_db: float = 5

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return _transform_waveform(events, lambda samples: self._add_reverberation(samples, rng))

    def _add_reverberation(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.signal import oaconvolve

        times = np.arange(_IMPULSE_RESPONSE_SAMPLES) / SAMPLE_RATE
        envelope = 1000 ** (-times / rng.uniform(*_RT60_RANGE_SECONDS)) * (times > 0.003)
        tail = rng.normal(size=len(times)) * envelope
        spectrum = 1 + np.fft.rfft(tail / np.linalg.norm(tail)) * 10 ** (-self.drr_db / 20)
        warped_frequencies = np.linspace(0, 1, len(spectrum)) ** 0.5
        cosine_basis = np.cos(np.pi * np.outer(np.arange(1, 5), warped_frequencies))
        microphone_db = rng.normal(0, _MICROPHONE_RIPPLE_STD_DB, 4) @ cosine_basis
        response = np.roll(
            np.fft.irfft(spectrum * 10 ** (microphone_db / 20)), _PRE_RINGING_SAMPLES
        )
        convolved = oaconvolve(samples, response)[_PRE_RINGING_SAMPLES:]
        return convolved[: len(samples)].astype(np.float32)


@dataclass(frozen=True)
class Narrowband(ParametricDegradation):
    """A low-pass filter, as in a telephone or a Bluetooth headset."""

    name = "narrowband"
    modality = Modality.AUDIO
    parameter_range = 1000, 7900
    cutoff_hz: float = 3800

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        from scipy.signal import firwin, oaconvolve

        taps = firwin(201, self.cutoff_hz, window=("kaiser", 9), fs=SAMPLE_RATE).astype(np.float32)
        return _transform_waveform(events, lambda samples: oaconvolve(samples, taps, "same"))


@dataclass(frozen=True)
class NoAudio(ParametricDegradation):
    """Removes the audio stream."""

    name = "no-sound"
    modality = Modality.AUDIO

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return (event for event in events if isinstance(event, VideoFrame))


def _transform_waveform(
    events: Iterable[Event], transform: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Event]:
    """Apply `transform` to the whole waveform, and yield its chunks after the last video frame."""
    chunks = []
    for event in events:
        if isinstance(event, Sound):
            chunks.append(event)
        else:
            yield event
    if chunks:
        waveform = transform(np.concatenate([chunk.samples for chunk in chunks]))
        boundaries = np.cumsum([len(chunk.samples) for chunk in chunks])[:-1]
        for chunk, samples in zip(chunks, np.split(waveform, boundaries), strict=True):
            yield replace(chunk, samples=samples)


def _draw_snr_offsets(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return piecewise constant offsets in dB (sample_count,)."""
    step_count = int(sample_count / SAMPLE_RATE / _SNR_STEP_RANGE_SECONDS[0]) + 1
    lengths = np.ceil(rng.uniform(*_SNR_STEP_RANGE_SECONDS, step_count) * SAMPLE_RATE).astype(int)
    offsets_db = rng.uniform(-_MAX_SNR_OFFSET_DB, _MAX_SNR_OFFSET_DB, step_count)
    return np.repeat(offsets_db, lengths)[:sample_count]
