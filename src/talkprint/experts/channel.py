"""Measures of the audio channel, with which the voice experts describe a trial."""

from collections.abc import Sequence

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors
from talkprint.features import ClipFeatures
from talkprint.features.audio.vad import get_noise_frames

NOISE_SPECTRUM, HAS_NOISE_SPECTRUM = "noise_spectrum", "has_noise_spectrum"
BAND_COUNT = 40
SAME_CHANNEL_NEPERS = 0.6  # noise spectra differ by about 0.3 within a studio, and 1 between rooms
UNKNOWN_CHANNEL_SIMILARITY = 0.6  # format 1 clips have no noise spectrum


def measure_narrowband(features: ClipFeatures) -> float:
    """Return 0 for wideband audio, rising to 1 for the telephone band."""
    is_used = features.streams["speech"].values | get_noise_frames(features)
    energies = np.exp(features.streams["mel"].values[is_used]).mean(axis=0)
    return float(np.clip((np.log(energies[10:28].mean() / energies[-5:].mean()) - 4) / 3, 0, 1))


def compute_noise_spectrum(features: ClipFeatures) -> Tensors:
    """Return the shape of the noise floor, which depends on the room and not on the speaker."""
    spectrum = features.streams["mel"].values[get_noise_frames(features)].mean(axis=0)
    return {NOISE_SPECTRUM: (spectrum - spectrum.mean()).astype(np.float16)}


def average_noise_spectra(clips: Sequence[ExpertFeatures]) -> Tensors:
    """Return the tensors of a reference that `compute_channel_similarity` reads."""
    spectra = [clip.tensors[NOISE_SPECTRUM] for clip in clips if NOISE_SPECTRUM in clip.tensors]
    mean = np.mean(spectra or [np.zeros(BAND_COUNT)], axis=0, dtype=np.float32)
    return {NOISE_SPECTRUM: mean, HAS_NOISE_SPECTRUM: np.array(bool(spectra))}


def compute_channel_similarity(references: Tensors, probe: ExpertFeatures) -> np.ndarray:
    """Return (P,): near 1 where the probe has a reference's room and microphone, else near 0."""
    if NOISE_SPECTRUM not in probe.tensors:
        return np.full(len(references[NOISE_SPECTRUM]), UNKNOWN_CHANNEL_SIMILARITY)
    differences = references[NOISE_SPECTRUM] - probe.tensors[NOISE_SPECTRUM].astype(np.float32)
    similarity = np.exp(-np.mean(differences**2, axis=1) / SAME_CHANNEL_NEPERS**2)
    return np.where(references[HAS_NOISE_SPECTRUM], similarity, UNKNOWN_CHANNEL_SIMILARITY)
