"""Short-time power spectra, and triangular filter banks on the mel scale and its variants."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FFT_SIZE = 512
BIN_FREQUENCIES_HZ = np.fft.rfftfreq(FFT_SIZE, 1 / 16_000)
PRE_EMPHASIS = 0.97
MEL_BREAK_HZ = 700.0


def compute_power_spectra(samples: np.ndarray, window: np.ndarray, hop_samples: int) -> np.ndarray:
    """Return the pre-emphasized power spectra (T, bins) of frames that start at `samples[1]`."""
    emphasized = samples[1:] - PRE_EMPHASIS * samples[:-1]
    frames = sliding_window_view(emphasized, len(window))[::hop_samples]
    spectra = np.fft.rfft(frames * window, FFT_SIZE)
    return spectra.real**2 + spectra.imag**2


def build_triangular_filters(
    band_count: int,
    min_hz: float = 60,
    max_hz: float = 7600,
    *,
    break_hz: float = MEL_BREAK_HZ,
    warp_slopes: bool = False,
    bin_hz: np.ndarray = BIN_FREQUENCIES_HZ,
) -> np.ndarray:
    """Return the weights (bins, band_count) of filters evenly spaced in log(1 + f / break_hz).

    warp_slopes: whether the triangles are linear on that scale (Kaldi) or in Hz.
    bin_hz: (bins,), the frequencies of the spectrum.
    """
    edges = np.linspace(np.log1p(min_hz / break_hz), np.log1p(max_hz / break_hz), band_count + 2)
    if warp_slopes:
        positions = np.log1p(bin_hz / break_hz)[:, None]
    else:
        positions, edges = bin_hz[:, None], break_hz * np.expm1(edges)
    widths = np.diff(edges)
    rising, falling = (positions - edges[:-2]) / widths[:-1], (edges[2:] - positions) / widths[1:]
    return np.minimum(rising, falling).clip(0).astype(np.float32)
