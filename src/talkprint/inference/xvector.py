"""The built-in speaker embedder: a small x-vector TDNN in NumPy, for segments of about 1 s.

It separates the speakers of one recording. It keeps channel information, so it must not be used
to compare recordings. `scripts/train_xvector.py` trains it.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkprint.core.tensors import Tensors, deserialize_tensors, upcast_tensors
from talkprint.inference.front_ends import FRONT_ENDS

WEIGHTS_PATH = Path(__file__).with_name("xvector.talkprint")
LAYERS = (3, 2), (3, 2), (3, 1), (1, 1)
"""The kernel size and the stride of each convolution, in frames."""
ENERGY_FLOOR = 1e-4  # relative to the segment's mean band energy
MIN_SAMPLES = 4000  # longer than the receptive field; shorter input is repeated


class XVectorEmbedder:
    """Implements `SpeakerEmbedder`."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(WEIGHTS_PATH.read_bytes()).hexdigest()

    def embed_audio(self, samples: np.ndarray) -> np.ndarray:
        """Return the embedding (D,) of 16 kHz mono speech (samples,)."""
        weights = _load_weights()
        samples = np.resize(samples, max(len(samples), MIN_SAMPLES))
        hidden = normalize_energies(compute_band_energies(samples))
        for index, (kernel_size, stride) in enumerate(LAYERS):
            context = sliding_window_view(hidden, kernel_size, axis=0)[::stride]
            hidden = context.reshape(len(context), -1) @ weights[f"weight{index}"]
            hidden = np.maximum(hidden + weights[f"bias{index}"], 0)
        statistics = np.concatenate([hidden.mean(axis=0), np.sqrt(hidden.var(axis=0) + 1e-4)])
        return statistics @ weights["projection"] + weights["offset"]


def compute_band_energies(samples: np.ndarray) -> np.ndarray:
    """Return the linear mel energies (T, 80) of 16 kHz samples (samples,)."""
    return np.exp(FRONT_ENDS["wespeaker"].compute_filter_banks(samples))


def normalize_energies(energies: np.ndarray) -> np.ndarray:
    """Return the network's input (..., T, 80): log energies that do not depend on the gain."""
    return np.log(energies / energies.mean(axis=(-2, -1), keepdims=True) + ENERGY_FLOOR) / 3 + 1


@cache
def _load_weights() -> Tensors:
    return upcast_tensors(deserialize_tensors(WEIGHTS_PATH.read_bytes())["xvector"])
