"""NumPy inference of the digit recognizer, a convolutional network trained with CTC.

scripts/train_digit_recognizer.py defines the same network in PyTorch and writes its weights.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from talkprint.core.tensors import Tensors, select_prefix, upcast_tensors

WEIGHTS_PATH = Path(__file__).with_name("digit_recognizer.safetensors")
BLANK, OH, FILLER = 0, 11, 12
"""Output classes. Digit d is class d + 1, and FILLER is any other word."""
SUBSAMPLING = 4
"""Input frames for each output frame."""
BLOCK_COUNT = 7
EMBEDDING_BLOCKS = (1, 2, 3)
"""The blocks whose outputs describe phones. Later blocks specialize in digits."""
_ENERGY_FLOOR = 1e-4  # relative to the mean energy


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """`logits` (T, 13) and `activations` (T, 384) of the EMBEDDING_BLOCKS, every 40 ms."""

    logits: np.ndarray
    activations: np.ndarray


@cache
def load_weights() -> Tensors:
    """Return the shipped weights in single precision."""
    return upcast_tensors(load_file(WEIGHTS_PATH))


def normalize_energies(energies: np.ndarray) -> np.ndarray:
    """Return the network's input: log mel `energies` (T, 40) minus each band's mean.

    The mean weights frames by their energy, so the level, the channel and pauses do not matter.
    """
    energies = energies + _ENERGY_FLOOR * energies.mean() + 1e-20
    totals, log_energies = energies.sum(axis=1), np.log(energies)
    weights = np.minimum(totals / (0.1 * np.quantile(totals, 0.97)), 1)
    return ((log_energies - weights @ log_energies / weights.sum()) / 3).astype(np.float32)


def run_network(log_mel: np.ndarray, weights: Tensors) -> NetworkOutput:
    """Run the network on `log_mel` (T, 40). The output has ceil(T / SUBSAMPLING) frames."""
    hidden = normalize_energies(np.exp(log_mel, dtype=float))[..., None]
    for name in "conv1", "conv2":
        hidden = np.maximum(_convolve_strided(hidden, select_prefix(name, weights)), 0)
    hidden = _apply_linear(hidden.reshape(len(hidden), -1), weights, "projection")
    activations = []
    for index in range(BLOCK_COUNT):
        hidden = hidden + _run_block(hidden, select_prefix(f"blocks.{index}", weights))
        if index in EMBEDDING_BLOCKS:
            activations.append(normalize_rows(hidden))
    logits = _apply_linear(_apply_layer_norm(hidden, weights, "word_norm"), weights, "words")
    return NetworkOutput(logits, np.hstack(activations))


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` (..., D) with unit L2 norm. Zero vectors stay zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def _convolve_strided(inputs: np.ndarray, layer: Tensors) -> np.ndarray:
    """Convolve `inputs` (frames, bands, channels) in two dimensions, with stride 2."""
    size = layer["weight"].shape[-1]
    padded = np.pad(inputs, [(size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    windows = sliding_window_view(padded, (size, size), axis=(0, 1))[::2, ::2]
    return np.tensordot(windows, layer["weight"], ([2, 3, 4], [1, 2, 3])) + layer["bias"]


def _run_block(inputs: np.ndarray, block: Tensors) -> np.ndarray:
    """A depthwise convolution over time, layer normalization and a two-layer perceptron."""
    size = len(block["depthwise"])
    windows = sliding_window_view(np.pad(inputs, [(size // 2,) * 2, (0, 0)]), size, axis=0)
    hidden = _apply_layer_norm(np.einsum("tck,kc->tc", windows, block["depthwise"]), block, "norm")
    return _apply_linear(np.maximum(_apply_linear(hidden, block, "up"), 0), block, "down")


def _apply_linear(inputs: np.ndarray, weights: Tensors, name: str) -> np.ndarray:
    return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def _apply_layer_norm(inputs: np.ndarray, weights: Tensors, name: str) -> np.ndarray:
    centered = inputs - inputs.mean(axis=1, keepdims=True)
    scaled = centered / np.sqrt(centered.var(axis=1, keepdims=True) + 1e-5)
    return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]
