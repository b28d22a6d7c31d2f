"""NumPy inference of the two encoders that scripts/train_synchrony.py trains.

Each maps its input to one embedding per step. The dot product of a mouth embedding and an audio
embedding is high when the mouth produces the audio. The norm is below 1, and falls when the input
is uninformative. Batch normalization is folded into the weights, which are (inputs, outputs).
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkprint.core.tensors import TensorGroups, Tensors, deserialize_tensors, upcast_tensors
from talkprint.features.synchrony_inputs import smooth_rows

WEIGHTS_PATH = Path(__file__).with_name("synchrony.talkprint")
EMBEDDING_DIMENSION = 32
SPATIAL_KERNEL_SIZES = 4, 3  # each with stride 2
# (kernel size, dilation). The receptive fields, 280 ms and 260 ms, are too short to hold a word.
MOUTH_LAYERS = (3, 1), (3, 1), (3, 1)
AUDIO_LAYERS = (5, 1), (3, 2), (3, 2)
NORMALIZATION_SIGMA_STEPS = 12
POWER_FLOOR = 0.02
NORM_SOFTENING = 4.0
_FRAME_BATCH_SIZE = 128


@cache
def load_weights() -> TensorGroups:
    """Return the shipped groups "mouth", "audio" and "calibration", in single precision."""
    groups = deserialize_tensors(WEIGHTS_PATH.read_bytes())
    return {name: upcast_tensors(tensors) for name, tensors in groups.items()}


def run_mouth_encoder(inputs: np.ndarray, weights: Tensors) -> np.ndarray:
    """Map `compute_mouth_inputs` (S, 24, 24, 4) to embeddings (S, EMBEDDING_DIMENSION)."""
    batches = np.split(inputs, range(_FRAME_BATCH_SIZE, len(inputs), _FRAME_BATCH_SIZE))
    hidden = np.concatenate([_run_spatial_layers(batch, weights) for batch in batches])
    # Local mean and variance normalization removes the mouth's appearance and range of motion.
    hidden -= smooth_rows(hidden, NORMALIZATION_SIGMA_STEPS)
    power = smooth_rows(np.square(hidden).mean(axis=1, keepdims=True), NORMALIZATION_SIGMA_STEPS)
    return _run_temporal_layers(hidden / np.sqrt(power + POWER_FLOOR), weights, MOUTH_LAYERS)


def run_audio_encoder(inputs: np.ndarray, weights: Tensors) -> np.ndarray:
    """Map `compute_audio_inputs` (A, 20) to embeddings (A, EMBEDDING_DIMENSION)."""
    return _run_temporal_layers(inputs, weights, AUDIO_LAYERS)


def _run_spatial_layers(images: np.ndarray, weights: Tensors) -> np.ndarray:
    for index, size in enumerate(SPATIAL_KERNEL_SIZES):
        windows = sliding_window_view(images, (size, size), axis=(1, 2))[:, ::2, ::2]
        columns = np.moveaxis(windows, 3, -1).reshape(-1, size * size * images.shape[-1])
        outputs = np.maximum(_apply_linear(columns, weights, f"spatial{index}"), 0)
        images = outputs.reshape(*windows.shape[:3], -1)
    return images.reshape(len(images), -1) @ weights["projection.weight"]


def _run_temporal_layers(
    hidden: np.ndarray, weights: Tensors, layers: tuple[tuple[int, int], ...]
) -> np.ndarray:
    for index, (size, dilation) in enumerate(layers):
        padded = np.pad(hidden, ((dilation * (size // 2),) * 2, (0, 0)))
        columns = np.hstack([padded[tap * dilation :][: len(hidden)] for tap in range(size)])
        outputs = np.maximum(_apply_linear(columns, weights, f"temporal{index}"), 0)
        hidden = hidden + outputs if index else outputs
    outputs = _apply_linear(hidden, weights, "output")
    return outputs / np.sqrt(np.square(outputs).sum(axis=1, keepdims=True) + NORM_SOFTENING)


def _apply_linear(rows: np.ndarray, weights: Tensors, layer: str) -> np.ndarray:
    return rows @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]
