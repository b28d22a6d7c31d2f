"""Selection of the audio channels that hold speech, and their downmix to mono."""

import numpy as np

from talkprint.core.vad_network import (
    FRAME_SECONDS,
    compute_speech_probability,
    compute_vad_energies,
)

_MIN_POWER_RATIO = 0.02  # to the strongest selected channel; a weaker channel is inactive
_MIN_ANALYZED_POWER_RATIO = 1e-6
_MAX_ANALYZED_CHANNELS = 8
_MIN_ANALYZED_SAMPLES = 8000  # the network needs context, which the blocks of a live stream lack
_MIN_DUPLICATE_CORRELATION = 0.998
_MAX_INVERTED_CORRELATION = -0.3  # independent channels, near 0, keep their polarity
_MIN_SPEECH_SECONDS = 0.3
_MAX_NOISE_RATIO = 2.0  # to the cleanest channel; at 3, averaging the two stops raising the SNR
_PAUSE_QUANTILE = 0.15
_SPEECH_MARGIN_FRAMES = 30
_MEMORY_SECONDS = 30.0  # the time constant of the speech and noise statistics


class ChannelMixer:
    """Downmixes consecutive blocks of 16 kHz audio.

    The output is the mean of the channels, without those that are silent or only add noise. A
    channel with speech that the cleanest one lacks, such as the other side of a call, is kept.
    """

    def __init__(self, channel_count: int) -> None:
        self._scatter_matrix = np.zeros((channel_count, channel_count))
        self._energy_sums = np.zeros((2, channel_count))  # of speech frames and of noise frames
        self._seconds = np.zeros((2, channel_count))
        # [i, j]: the seconds in which channel i has speech and channel j has none.
        self._exclusive_seconds = np.zeros((channel_count, channel_count))

    def downmix_block(self, channels: np.ndarray) -> np.ndarray:
        """Return the mono samples (samples,) of float32 `channels` (channel_count, samples)."""
        centered = channels - channels.mean(axis=1, keepdims=True)
        block_scatter = centered @ centered.T
        self._scatter_matrix += block_scatter
        if channels.shape[1] >= _MIN_ANALYZED_SAMPLES:
            self._update_statistics(centered, block_scatter.astype(float))
        power = self._scatter_matrix.diagonal() * ~self._find_noisy_channels()
        is_active = power >= _MIN_POWER_RATIO * power.max()
        reference = is_active.argmax()
        threshold = _MAX_INVERTED_CORRELATION * np.sqrt(power * power[reference])
        polarity = np.where(self._scatter_matrix[reference] < threshold, -1, 1)
        return (polarity * is_active / is_active.sum()).astype(np.float32) @ channels

    def _update_statistics(self, channels: np.ndarray, scatter: np.ndarray) -> None:
        power = scatter.diagonal()
        audible = np.flatnonzero(power > _MIN_ANALYZED_POWER_RATIO * power.max())
        strongest = power.argmax()
        is_duplicate = scatter[strongest] ** 2 >= (
            _MIN_DUPLICATE_CORRELATION**2 * power * power[strongest]
        )
        if len(audible) > _MAX_ANALYZED_CHANNELS or is_duplicate[audible].all():
            return
        energies = np.array([compute_vad_energies(channel) for channel in channels[audible]])
        is_speech = np.array([compute_speech_probability(part) > 0.5 for part in energies])
        levels = _sum_windows(energies.sum(axis=2), 4)
        is_pause = ~is_speech | (levels <= np.quantile(levels, _PAUSE_QUANTILE, 1, keepdims=True))
        is_near_speech = _sum_windows(is_speech, _SPEECH_MARGIN_FRAMES) > 0
        decay = np.exp(-levels.shape[1] * FRAME_SECONDS / _MEMORY_SECONDS)
        for statistic in self._energy_sums, self._seconds, self._exclusive_seconds:
            statistic *= decay
        durations = np.array([is_speech, is_pause]) * FRAME_SECONDS
        self._seconds[:, audible] += durations.sum(axis=2)
        self._energy_sums[:, audible] += (durations * levels).sum(axis=2)
        self._exclusive_seconds[np.ix_(audible, audible)] += durations[0] @ ~is_near_speech.T

    def _find_noisy_channels(self) -> np.ndarray:
        speech_seconds = self._seconds[0]
        if speech_seconds.max() < _MIN_SPEECH_SECONDS:
            return np.zeros(len(speech_seconds), bool)
        total_power, noise_power = self._energy_sums / np.maximum(self._seconds, FRAME_SECONDS)
        has_speech = speech_seconds >= speech_seconds.max() / 2
        speech_power = np.maximum(total_power - noise_power, 0) * has_speech + 1e-20
        cleanest = np.argmax(has_speech * speech_power / (noise_power + 1e-20))
        gain = np.maximum(speech_power / speech_power[cleanest], 1)
        adds_noise = noise_power > _MAX_NOISE_RATIO * gain * noise_power[cleanest]
        return adds_noise & (self._exclusive_seconds[:, cleanest] < _MIN_SPEECH_SECONDS)


def _sum_windows(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the sums of `values` (channels, T) over `radius` frames on each side."""
    padded = np.pad(values, ((0, 0), (radius, radius)), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, axis=1).sum(axis=2)
