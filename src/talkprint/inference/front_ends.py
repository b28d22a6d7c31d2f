"""The input features of each family of networks, as in its training recipe."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from talkprint.core.filter_banks import FFT_SIZE, PRE_EMPHASIS, build_triangular_filters

FRAME_SAMPLES, HOP_SAMPLES, MEL_BAND_COUNT = 400, 160, 80
FACE_CROP_PIXELS = 112
FACE_LANDMARKS = np.array(
    [
        38.2946 + 51.6963j,
        73.5318 + 51.5014j,
        56.0252 + 71.7366j,
        41.5493 + 92.3655j,
        70.7299 + 92.2041j,
    ]
)
"""SFace's alignment template: the eyes, the nose tip and the mouth corners, as x + iy."""

_MEL_FILTERS = build_triangular_filters(MEL_BAND_COUNT, 20, 8000, warp_slopes=True)


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """Kaldi's filter bank features, with a window (FRAME_SAMPLES,) and a sample scale."""

    window: np.ndarray
    scale: float

    def compute_filter_banks(self, samples: np.ndarray) -> np.ndarray:
        """Return log mel energies (T, 80), without dither, of 16 kHz samples in [-1, 1]."""
        scaled = samples.astype(np.float32) * self.scale
        frames = sliding_window_view(scaled, FRAME_SAMPLES)[::HOP_SAMPLES]
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames -= PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
        spectrum = np.fft.rfft(frames * self.window.astype(np.float32), FFT_SIZE)
        energies = (spectrum.real**2 + spectrum.imag**2) @ _MEL_FILTERS
        return np.log(np.maximum(energies, np.finfo(np.float32).eps))


FRONT_ENDS = {
    "wespeaker": FrontEnd(np.hamming(FRAME_SAMPLES), 2**15),
    "3d-speaker": FrontEnd(np.hanning(FRAME_SAMPLES) ** 0.85, 1),  # Kaldi's "povey" window
}
