"""Augmented batches for train_digit_recognizer.py. Everything is computed on band energies."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from digit_corpora import GROUP_HZ, GROUP_WIDTHS, Utterance
from scipy.signal import lfilter

from talkprint.core.filter_banks import PRE_EMPHASIS, build_triangular_filters
from talkprint.core.text import DIGITS
from talkprint.features.audio.spectra import build_dct_basis
from talkprint.media import SAMPLE_RATE
from talkprint.pad.prompt.network import normalize_energies

BAND_COUNT = 40
BATCH_FRAMES = 5000
SOURCE_WEIGHTS = {
    "audiomnist": 0.3,
    "an4-digits": 0.3,
    "an4": 0.1,
    "flite": 0.12,
    "espeak": 0.045,
    "piper": 0.1,
    "synthetic": 0.03,
    "voices": 0.015,
    "noise": 0.01,
}


def build_mel_filters(group_hz: np.ndarray) -> np.ndarray:
    return build_triangular_filters(BAND_COUNT, bin_hz=group_hz)


MEL_FILTERS = build_mel_filters(GROUP_HZ)
_BIN_COUNTS = GROUP_WIDTHS @ MEL_FILTERS
_PRE_EMPHASIS_RESPONSE = 1 - PRE_EMPHASIS * np.exp(-2j * np.pi * GROUP_HZ / SAMPLE_RATE)
_WHITE_ENERGIES = np.abs(_PRE_EMPHASIS_RESPONSE) ** 2 * GROUP_WIDTHS @ MEL_FILTERS
# Under these weights, band energies sum to the power above 150 Hz before pre-emphasis.
_POWER_WEIGHTS = _BIN_COUNTS / _WHITE_ENERGIES * (np.arange(BAND_COUNT) >= 2)
_CEPSTRAL_BASIS = build_dct_basis(20, BAND_COUNT)[1:]


class Example(NamedTuple):
    source: str
    text: str | None  # None if untranscribed
    energies: np.ndarray  # (T, 40)


def compute_mel_energies(log_power: np.ndarray) -> np.ndarray:
    return np.exp(log_power, dtype=np.float32) @ MEL_FILTERS


def trim_silence(utterance: Utterance, range_db: float, padding: int) -> Utterance:
    energies = compute_mel_energies(utterance.log_power)
    levels = np.array([energies.sum(axis=1), energies @ _POWER_WEIGHTS])
    levels = (levels / levels.max(axis=1, keepdims=True)).max(axis=0)
    first, last = np.flatnonzero(levels > 10 ** (-range_db / 10))[[0, -1]]
    frames = slice(max(first - padding, 0), last + 1 + padding)
    return utterance._replace(log_power=utterance.log_power[frames])


def _normalize_power(energies: np.ndarray) -> np.ndarray:
    return energies / (energies @ _POWER_WEIGHTS).mean()


class BatchSampler:
    """Joins, warps and degrades the utterances of `corpora`."""

    def __init__(self, corpora: dict[str, list[Utterance]], seed: int) -> None:
        self._random, self._rng = random.Random(seed), np.random.default_rng(seed)
        digits_by_speaker = defaultdict(list)
        for utterance in corpora["audiomnist"]:
            trimmed = trim_silence(utterance, 30, 2), trim_silence(utterance, 18, 1)
            digits_by_speaker[utterance.speaker] += trimmed
        self._isolated_digits = list(digits_by_speaker.values())
        an4 = [trim_silence(utterance, 35, 5) for utterance in corpora["an4"]]
        an4 = [utterance for utterance in an4 if len(utterance.log_power) < 600]
        self._pools = {
            "an4": an4,
            "an4-digits": [u for u in an4 if np.isin(u.text.split(), DIGITS).mean() > 0.3],
            "voices": corpora["voices"],
        }
        for name in "flite", "espeak", "piper", "synthetic":
            self._pools[name] = [trim_silence(utterance, 40, 4) for utterance in corpora[name]]
        self._fillers = [
            utterance
            for utterance in (*an4, *self._pools["piper"], *self._pools["flite"])
            if len(utterance.log_power) < 170 and set(utterance.text.split()).isdisjoint(DIGITS)
        ]
        self._noise, self._babble = (
            np.concatenate(
                [_normalize_power(compute_mel_energies(u.log_power[:500])) for u in each]
            )
            for each in (corpora["noise"], corpora["voices"][::2])
        )
        # The band energy of Gaussian noise has a gamma distribution.
        shape, size = _BIN_COUNTS / 1.6, (20_000, BAND_COUNT)
        self._fluctuations = self._rng.gamma(shape, 1 / shape, size)
        self._coherences = (self._rng.normal(size=size) / np.sqrt(2 * shape.clip(1.25))).clip(-1, 1)
        self._warped_filters = [self._sample_warped_filters() for _ in range(500)]

    def __iter__(self) -> Iterator[tuple[np.ndarray, list[Example]]]:
        """Yield network inputs (batch, T, 40) and their examples, bucketed by length, endlessly."""
        while True:
            examples = [self._sample_example() for _ in range(256)]
            examples.sort(key=lambda item: len(item.energies) * self._random.uniform(0.85, 1.15))
            batches = [[]]
            for example in examples:
                batches[-1].append(example)
                if len(batches[-1]) * len(example.energies) > BATCH_FRAMES:
                    batches.append([])
            self._random.shuffle(batches)
            for batch in (batch for batch in batches if len(batch) > 4):
                length = max(len(example.energies) for example in batch)
                length = -(-(length + self._random.choice([0, 0, 10, 40])) // 16) * 16
                inputs = [
                    self._mask_inputs(self._degrade_example(example, length)) for example in batch
                ]
                yield np.array(inputs, np.float32), batch

    def _sample_example(self) -> Example:
        (source,) = self._random.choices(list(SOURCE_WEIGHTS), list(SOURCE_WEIGHTS.values()))
        if source == "noise":
            return Example(source, "", np.ones((self._random.randint(80, 300), BAND_COUNT)))
        if source == "audiomnist":
            text, power = self._join_digits()
        else:
            _, text, log_power = self._random.choice(self._pools[source])
            if text is None:
                length = min(len(log_power) - 1, self._random.randint(100, 300))
                log_power = self._crop_frames(log_power, length)
            rate = self._random.uniform(*((0.65, 1.1) if source == "piper" else (0.7, 1.45)))
            power = np.exp(self._warp_time(log_power, rate), dtype=np.float32)
            if (
                source != "an4" and len(power) > 80 and self._sample_bool(0.15)
            ):  # a truncated recording
                power = power[
                    self._random.randint(0, 12) : len(power) - self._random.randint(0, 14)
                ]
        example = Example(source, text, power @ self._random.choice(self._warped_filters))
        if source not in ("an4", "synthetic", "voices") and self._sample_bool(0.15):
            return self._add_filler(example)
        return example

    def _add_filler(self, example: Example) -> Example:
        """Put words other than digits before or after `example`."""
        filler = self._random.choice(self._fillers)
        log_power = self._warp_time(filler.log_power, self._random.uniform(0.8, 1.3))
        energies = np.exp(log_power, dtype=float) @ self._random.choice(self._warped_filters)
        energies = _normalize_power(energies) * np.exp(self._random.uniform(-1, 0.5))
        pause = np.zeros((self._random.randint(0, 25), BAND_COUNT))
        order = self._random.choice([1, -1])
        text = " ".join([filler.text, example.text][::order])
        parts = [energies, pause, _normalize_power(example.energies)][::order]
        return Example(example.source, text, np.vstack(parts))

    def _join_digits(self) -> tuple[str, np.ndarray]:
        """Concatenate one speaker's isolated digits, overlapped or with pauses."""
        uniform, count = self._random.uniform, self._random.choice([1, 2, 3, 4, 4, 5, 6])
        digits = self._random.choices(self._random.choice(self._isolated_digits), k=count)
        rate, overlap_probability = uniform(0.9, 1.8), 0.85 * self._sample_bool(0.6)
        power, start, end = np.zeros((1400, len(GROUP_HZ)), np.float32), 0, 0
        for digit in digits:
            frames = self._warp_time(digit.log_power, rate * uniform(0.85, 1.15))
            head, tail = (int(len(frames) * 0.25 * uniform(0, 1) ** 2) for _ in range(2))
            frames = frames[head : len(frames) - tail].astype(np.float32)
            end = start + len(frames)
            power[start:end] += np.exp(frames + uniform(-1.3, 1.3))
            gap_range = (-5, 2) if self._sample_bool(overlap_probability) else (0, 35)
            start = max(end + self._random.randint(*gap_range), 0)
        return " ".join(digit.text for digit in digits), power[:end]

    def _degrade_example(self, example: Example, length: int) -> np.ndarray:
        """Return the normalized input (length, 40) after a random room, noise and channel."""
        uniform, speech = self._random.uniform, example.energies
        speech = (
            speech * np.exp(self._sample_curve(len(speech), len(speech) // 30 + 2, 0.5))[:, None]
        )
        if self._sample_bool(0.5):  # a spectral envelope that varies over time
            for _ in range(2):
                depth = self._sample_curve(len(speech), len(speech) // 20 + 2, 1)
                speech *= np.exp(np.outer(depth, self._sample_equalizer(0.5)))
        if self._sample_bool(0.2):
            speech *= self._sample_telephone_band()
        energies, start = (
            np.zeros((length, BAND_COUNT)),
            self._random.randint(0, length - len(speech)),
        )
        if example.source != "noise":
            energies[start : start + len(speech)] = _normalize_power(speech)
        if self._sample_bool(
            0.35
        ):  # reverberation: an exponential tail with an RT60 of 0.15 to 0.9 s
            decay = 10 ** (-0.06 / uniform(0.15, 0.9))
            tail = lfilter([0, 0, 1 - decay], [1, -decay], energies, axis=0)
            energies += (
                tail * 10 ** (-uniform(-3, 15) / 10) * self._crop_frames(self._fluctuations, length)
            )
        snr_db = uniform(3, 22) if self._sample_bool(0.55) else uniform(22, 60)
        noise = _normalize_power(self._sample_noise(length)) * 10 ** (-snr_db / 10)
        if self._sample_bool(0.22):  # a noise gate: the noise starts and stops with the speech
            hold = np.ones(self._random.choice([1, 3, 5, 9]))
            is_open = (
                np.convolve(energies @ _POWER_WEIGHTS > 10 ** uniform(-4, -1.5), hold, "same") > 0
            )
            noise[~is_open] *= 10 ** uniform(-4, -1)
        cross_term = 2 * np.sqrt(energies * noise) * self._crop_frames(self._coherences, length)
        energies = np.maximum(energies + noise + cross_term, 0)
        if self._sample_bool(0.15):  # noise suppression
            energies *= (energies / (energies + noise.mean(axis=0) * uniform(1, 4) + 1e-12)) ** 2
        tilt = np.linspace(-1, 1, BAND_COUNT) * uniform(-1.5, 1.5)
        energies *= np.exp(self._sample_equalizer(0.8) + tilt)
        if self._sample_bool(0.45):
            energies *= self._sample_telephone_band()
        if self._sample_bool(0.3):  # dynamic range compression or expansion
            totals = energies.sum(axis=1, keepdims=True)
            energies *= (totals / totals.mean() + 0.01) ** uniform(-0.4, 0.3)
        inputs = normalize_energies(energies) * uniform(0.85, 1.15)
        if self._sample_bool(0.05):  # format 1 galleries store only c1 to c19 and the VAD decisions
            levels = inputs.mean(axis=1)
            is_speech = levels > np.quantile(levels, [0.1, 0.98]) @ [0.8, 0.2]
            levels = np.convolve(is_speech, np.ones(5) / 5, "same") - 1
            inputs = inputs @ _CEPSTRAL_BASIS.T @ _CEPSTRAL_BASIS + levels[:, None]
        return inputs

    def _mask_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """SpecAugment."""
        for _ in range(2):
            if self._sample_bool(0.6):
                start = self._random.randrange(BAND_COUNT)
                inputs[:, start : start + self._random.randint(1, 6)] = 0
        for _ in range(len(inputs) // 100):
            start = self._random.randrange(len(inputs))
            inputs[start : start + self._random.randint(0, 5)] = 0
        return inputs

    def _sample_noise(self, length: int) -> np.ndarray:
        (kind,) = self._random.choices(["white", "colored", "babble", "recorded"], [22, 16, 42, 20])
        if kind == "babble":
            return sum(
                self._crop_frames(self._babble, length) for _ in range(self._random.randint(3, 8))
            )
        if kind == "recorded":
            floor = 1e-4 * _normalize_power(_WHITE_ENERGIES)
            return (
                self._crop_frames(self._noise, length) * np.exp(self._sample_equalizer(1)) + floor
            )
        noise = _WHITE_ENERGIES * self._crop_frames(self._fluctuations, length)
        if kind == "colored":
            tilt = np.linspace(0, self._random.uniform(-8, 0), BAND_COUNT)
            noise *= np.exp(tilt + self._sample_equalizer(1))
        return noise

    def _sample_telephone_band(self) -> np.ndarray:
        uniform = self._random.uniform
        low_pass = 1 / (1 + (GROUP_HZ / uniform(3200, 4000)) ** self._random.choice([30, 80]))
        high_pass = 1 / (1 + (uniform(50, 400) / (GROUP_HZ + 1)) ** 6)
        return low_pass * high_pass * GROUP_WIDTHS @ MEL_FILTERS / _BIN_COUNTS + 10 ** uniform(
            -8, -4
        )

    def _sample_warped_filters(self) -> np.ndarray:
        """Vocal tract length perturbation, with a ripple that moves formants independently."""
        uniform = self._rng.uniform
        ripple = np.cos(np.log1p(GROUP_HZ / 700) * uniform(1, 3) + uniform(0, 2 * np.pi))
        log_warp = uniform(-0.16, 0.16) + self._rng.normal(0, 0.04) * ripple
        taper = np.interp(GROUP_HZ, [5000, 8000], [1, 0])
        return build_mel_filters(GROUP_HZ * np.exp(log_warp * taper))

    def _warp_time(self, frames: np.ndarray, rate: float) -> np.ndarray:
        length = max(int(len(frames) / rate), 6)
        positions = np.exp(self._sample_curve(length, max(length // 12, 1) + 1, 0.22)).cumsum()
        return frames[
            np.interp(positions, positions[[0, -1]], [0.5, len(frames) - 0.5]).astype(int)
        ]

    def _sample_equalizer(self, std: float) -> np.ndarray:
        return self._sample_curve(BAND_COUNT, 8, std)

    def _sample_curve(self, length: int, knot_count: int, std: float) -> np.ndarray:
        knots = self._rng.normal(0, std, knot_count)
        return np.interp(np.linspace(0, knot_count - 1, length), np.arange(knot_count), knots)

    def _crop_frames(self, frames: np.ndarray, length: int) -> np.ndarray:
        start = self._random.randrange(len(frames) - length)
        return frames[start : start + length]

    def _sample_bool(self, probability: float) -> bool:
        return self._random.random() < probability
