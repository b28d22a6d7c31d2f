"""Voice activity detection and noise estimation.

A network's speech probability locates the utterances. Everything outside them that is unlike their
background noise (tones, music, silence, padding) is excluded. Within the rest, the energy above
the noise marks the speech frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from talkprint.features.audio.spectra import RELATIVE_FLOOR, compute_floored_log
from talkprint.features.clip_features import ClipFeatures
from talkprint.features.streams import Stream, average_per_window, compute_moving_average

# Hysteresis: an utterance is a run above OFFSET_PROBABILITY that stays above ONSET_PROBABILITY
# for MIN_ONSET_FRAMES.
ONSET_PROBABILITY, OFFSET_PROBABILITY, MIN_ONSET_FRAMES = 0.8, 0.25, 10
HANGOVER_FRAMES = 25  # on each side of an utterance: weak consonants and reverberation
GUARD_FRAMES = 3  # excluded on each side of a non-speech event: the overlap of analysis windows
MAX_BACKGROUND_DISTANCE = 1.0  # RMS difference of log energies; stationary noise is below 0.4
NOISE_QUANTILE = 0.15  # of the frames' levels: the frames below it are taken as noise
MIN_LOG_ENERGY_RISE = 0.2  # above the noise; stationary noise fluctuates by less


@dataclass(frozen=True, eq=False)
class VoiceActivity:
    """Masks (T,) over a clip's frames."""

    is_speech: np.ndarray
    is_noise: np.ndarray
    """The frames that estimate the background noise."""
    is_included: np.ndarray
    """The speech and its background, without tones, music, silence and padding."""
    is_utterance: np.ndarray
    """The included frames in or next to an utterance, with its short pauses."""


def detect_voice_activity(energies: np.ndarray, probability: np.ndarray) -> VoiceActivity | None:
    """Classify frames by their mel `energies` (T, bands) and their speech `probability` (T,).

    Returns None if there is no speech.
    """
    is_detected = _select_runs(
        probability > OFFSET_PROBABILITY, probability > ONSET_PROBABILITY, MIN_ONSET_FRAMES
    )
    if not energies[is_detected].any():
        return None
    is_near = _dilate_mask(is_detected, HANGOVER_FRAMES)
    is_outlier = (
        _compute_background_distance(energies, is_detected, is_near) > MAX_BACKGROUND_DISTANCE
    )
    # An outlier that ends within the hangover belongs to the utterance.
    is_event = _select_runs(is_outlier & ~is_detected, ~is_near, 1)
    is_included = ~_dilate_mask(is_event, GUARD_FRAMES)

    included = energies[is_included]
    log_mel = compute_floored_log(included, included.mean())
    is_speech, is_noise = np.zeros((2, len(energies)), bool)
    is_noise[is_included] = select_noise_frames(log_mel)
    is_speech[is_included] = _select_active_frames(log_mel, is_noise[is_included])
    # At a low SNR, speech resembles the background, and its probability may never reach the onset.
    is_near = _dilate_mask(is_included & (probability > OFFSET_PROBABILITY), HANGOVER_FRAMES)
    return VoiceActivity(is_speech & is_near, is_noise, is_included, is_included & is_near)


def suppress_unconfirmed(probability: np.ndarray, second_probability: np.ndarray) -> np.ndarray:
    """Return `probability` (T,) with 0 in the runs where `second_probability` (T,) finds no speech.

    Two networks seldom mistake the same music for speech. If the second finds speech in no run,
    it is taken to be outside its conditions, and nothing is suppressed.
    """
    is_candidate = probability > OFFSET_PROBABILITY
    is_confirmed = _select_runs(is_candidate, second_probability > 0.5, MIN_ONSET_FRAMES)
    return (
        probability * is_confirmed
        if (probability[is_confirmed] > ONSET_PROBABILITY).any()
        else probability
    )


def _select_runs(mask: np.ndarray, is_seed: np.ndarray, min_seed_count: int) -> np.ndarray:
    """Return the runs of `mask` (T,) that contain at least `min_seed_count` seed frames."""
    run_indices = np.cumsum(~mask)
    return mask & (np.bincount(run_indices, mask & is_seed) >= min_seed_count)[run_indices]


def _dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    return compute_moving_average(mask, 2 * radius + 1) > 0


def _compute_background_distance(
    energies: np.ndarray, is_detected: np.ndarray, is_near: np.ndarray
) -> np.ndarray:
    """Return each frame's log-spectral distance (T,) from the quietest frames near the speech."""
    speech_energy = energies[is_detected].mean()
    log_mel = cv2.blur(compute_floored_log(energies, speech_energy), (1, 7))
    power = energies.mean(axis=1)
    is_silent = _dilate_mask(power < 1e-3 * RELATIVE_FLOOR * speech_energy, GUARD_FRAMES)
    is_candidate = is_near & ~is_silent if (is_near & ~is_silent).any() else is_near
    level = compute_moving_average(power, 7)
    is_background = is_candidate & (level <= np.quantile(level[is_candidate], NOISE_QUANTILE))
    difference = log_mel - np.median(log_mel[is_background], axis=0)
    return np.where(is_silent, np.inf, np.sqrt(np.mean(difference**2, axis=1)))


def _select_active_frames(log_mel: np.ndarray, is_noise: np.ndarray) -> np.ndarray:
    rise = compute_moving_average(
        np.log(np.exp(log_mel - log_mel[is_noise].mean(axis=0)).mean(axis=1)), 5
    )
    noise_rise, peak_rise = np.median(rise[is_noise]), np.quantile(rise, 0.98)
    return rise > noise_rise + np.clip(0.18 * (peak_rise - noise_rise), MIN_LOG_ENERGY_RISE, 2.5)


def select_noise_frames(log_mel: np.ndarray) -> np.ndarray:
    """Return the mask (T,) of the frames of `log_mel` (T, bands) that hold only noise."""
    level = compute_moving_average(log_mel.mean(axis=1), 9)
    # The padding of codecs and editors is not the recording's noise.
    is_padding = (np.ptp(log_mel, axis=1) < 0.05) | (level < np.quantile(level, 0.12) - 1)
    is_padding[[0, -1]] = True
    is_candidate = compute_moving_average(is_padding, 15) == 0
    if is_candidate.mean() < 0.6:  # a noise gate has silenced every pause
        is_candidate[:] = True
    return is_candidate & (level <= np.quantile(level[is_candidate], NOISE_QUANTILE))


def get_noise_frames(features: ClipFeatures) -> np.ndarray:
    """Return the mask (T,) of the "mel" frames that estimate the noise. It is never empty."""
    noise = features.streams.get("noise")
    if noise is not None and noise.values.any():
        return noise.values
    return select_noise_frames(features.streams["mel"].values)  # cropped features may have none


def compute_audibility(features: ClipFeatures, is_noise: np.ndarray) -> np.ndarray:
    """Return each window's mean Wiener gain (W,), from 0 to 1, counting non-speech frames as 0."""
    mel = features.streams["mel"]
    gains = (1 - np.exp(mel.values[is_noise].mean(axis=0) - mel.values)).clip(0)
    frame_gains = gains.mean(axis=1) * features.streams["speech"].values
    return average_per_window(Stream(mel.times, frame_gains)).astype(np.float32)


def estimate_snr(log_mel: np.ndarray, is_noise: np.ndarray, band_weights: np.ndarray) -> float:
    """Return the SNR in dB, at least -20, of `log_mel` (T, bands) under `band_weights` (bands,)."""
    power = np.exp(log_mel) @ band_weights
    noise_power = power[is_noise].mean()
    return float(10 * np.log10(max(power.mean() / noise_power - 1, 0.01)))
