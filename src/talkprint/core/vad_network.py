"""The built-in voice activity network: a small convolutional network, run in NumPy.

Two time-frequency convolutions detect local patterns such as moving harmonics, and dilated
convolutions over time give them context. scripts/train_vad.py trains it. Its inputs are
normalized locally, so an output depends on neither the gain nor the audio more than 0.9 s away.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkprint.core.filter_banks import build_triangular_filters, compute_power_spectra
from talkprint.core.tensors import Tensors, deserialize_tensors, upcast_tensors

WEIGHTS_PATH = Path(__file__).with_name("vad_weights.safetensors")
FRAME_SECONDS = 0.01
BAND_COUNT = 64
DILATIONS = 1, 2, 4, 8, 16
STRIDE_FRAMES, STRIDE_BANDS, POOLED_BANDS = 2, 2, 4
_BATCH_FRAMES, _CONTEXT_FRAMES = 3000, 100
_NORMALIZATION_FRAMES = 51
_RELATIVE_FLOOR = 1e-5  # of the frame's mean band energy
_ABSOLUTE_FLOOR = 1e-14  # far below the quantization noise of 16-bit PCM
_MIN_RELATIVE_LOG_LEVEL = -10.0
_WINDOW = np.hamming(512).astype(np.float32)
_HOP_SAMPLES = 160
_MEL_FILTERS = build_triangular_filters(BAND_COUNT)


def compute_vad_energies(samples: np.ndarray) -> np.ndarray:
    """Return the mel energies (T, 64) of 16 kHz `samples`. Frame t is centered at 10 t + 16 ms."""
    padded = np.pad(samples, (1, max(0, len(_WINDOW) - len(samples))))
    return compute_power_spectra(padded, _WINDOW, _HOP_SAMPLES) @ _MEL_FILTERS


def compute_speech_probability(energies: np.ndarray) -> np.ndarray:
    """Return the speech probability (T,) of `compute_vad_energies`' result (T, 64)."""
    probabilities = []
    for start in range(0, len(energies), _BATCH_FRAMES):  # in batches, to bound the memory
        offset = min(start, _CONTEXT_FRAMES)
        logits = _compute_logits(energies[start - offset : start + _BATCH_FRAMES + _CONTEXT_FRAMES])
        probabilities.append((1 + np.tanh(logits[offset : offset + _BATCH_FRAMES] / 2)) / 2)
    return np.concatenate(probabilities)


def compute_network_inputs(energies: np.ndarray) -> np.ndarray:
    """Return (T, bands, 2): the spectral shape, and the log energy relative to its local mean."""
    power = energies.mean(axis=1, keepdims=True) + _ABSOLUTE_FLOOR
    shape = np.log(energies / power + _RELATIVE_FLOOR)
    level = np.log(power / _compute_local_mean(power)).clip(_MIN_RELATIVE_LOG_LEVEL)
    modulation = shape - _compute_local_mean(shape) + level
    return np.stack([shape / 4 + 0.5, modulation / 2], axis=2, dtype=np.float32)


def _compute_local_mean(values: np.ndarray) -> np.ndarray:
    # A direct sum: a running one would lose quiet frames to the rounding error of loud ones.
    kernel = np.full((_NORMALIZATION_FRAMES, 1), 1 / _NORMALIZATION_FRAMES, np.float32)
    return cv2.sepFilter2D(values, -1, np.ones(1, np.float32), kernel)


def _compute_logits(energies: np.ndarray) -> np.ndarray:
    hidden = _apply_layer(compute_network_inputs(energies), "input", strides=(STRIDE_FRAMES, 1))
    hidden = _apply_layer(hidden, "spectral", strides=(1, STRIDE_BANDS))
    pooled = hidden.reshape(len(hidden), -1, POOLED_BANDS, hidden.shape[2]).mean(axis=2)
    hidden = _apply_layer(pooled.reshape(len(pooled), 1, -1), "projection")
    for index, dilation in enumerate(DILATIONS):
        hidden += _apply_layer(hidden, f"blocks.{index}", dilation=dilation)
    weights = _load_weights()
    logits = hidden[:, 0] @ weights["output.weight"] + weights["output.bias"]
    return np.interp(np.arange(len(energies)), STRIDE_FRAMES * np.arange(len(logits)), logits)


def _apply_layer(
    inputs: np.ndarray, layer: str, *, strides: tuple[int, int] = (1, 1), dilation: int = 1
) -> np.ndarray:
    """Apply a zero-padded convolution and a ReLU to `inputs` (frames, bands, channels)."""
    weights = _load_weights()
    kernel = weights[f"{layer}.weight"]  # (frames, bands, input channels, output channels)
    time_radius, band_radius = dilation * (kernel.shape[0] // 2), kernel.shape[1] // 2
    padded = np.pad(inputs, ((time_radius,) * 2, (band_radius,) * 2, (0, 0)))
    window_shape = 2 * time_radius + 1, *kernel.shape[1:3]
    patches = sliding_window_view(padded, window_shape)[:: strides[0], :: strides[1], 0, ::dilation]
    return np.maximum(np.tensordot(patches, kernel, 3) + weights[f"{layer}.bias"], 0)


@cache
def _load_weights() -> Tensors:
    return upcast_tensors(deserialize_tensors(WEIGHTS_PATH.read_bytes())["vad"])
