"""Conversion of YUV samples to full-range 8-bit RGB and grayscale, with HDR tone mapping."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

# Code points of ITU-T H.273, which FFmpeg uses.
_BT2020_PRIMARIES = 9
_PQ_TRANSFER, _HLG_TRANSFER = 16, 18
_LUMA_COEFFICIENTS = {  # (Kr, Kb) by matrix code point
    1: (0.2126, 0.0722),  # BT.709
    7: (0.212, 0.087),  # SMPTE 240M
    9: (0.2627, 0.0593),  # BT.2020
    10: (0.2627, 0.0593),
}
# Cameras tag their color space. Untagged files mostly come from FFmpeg, which then uses BT.601.
_BT601_COEFFICIENTS = (0.299, 0.114)

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_GAMMA = 2.4  # ITU-R BT.1886
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408: the HDR luminance that becomes SDR white
_PQ_PEAK_NITS, _HLG_PEAK_NITS = 10_000, 1000
_HLG_SYSTEM_GAMMA = 1.2
_TONE_MAP_KNEE = 0.7  # linear light above this is compressed, so that highlights are not clipped
_TABLE_SIZE = 1024


@dataclass(frozen=True, eq=False)
class SdrMapper:
    """Maps HDR or BT.2020 signals to BT.709 primaries and gamma 2.4."""

    transfer: int
    is_bt2020: bool
    linear_light_table: np.ndarray
    """(_TABLE_SIZE,): from the signal to display light, where SDR white is 1."""

    def map_signal(self, signal: np.ndarray) -> np.ndarray:
        """Return uint8 for float32 `signal` from 0 to 255: (height, width[, 3])."""
        indices = (signal * ((_TABLE_SIZE - 1) / 255) + 0.5).astype(np.int32)
        light, is_color = self.linear_light_table.take(indices, mode="clip"), signal.ndim == 3
        if is_color and self.is_bt2020:
            light = np.maximum(cv2.transform(light, _BT2020_TO_BT709), 0)
        if self.transfer in (_PQ_TRANSFER, _HLG_TRANSFER):  # Reinhard's operator above the knee
            excess = np.maximum(light - _TONE_MAP_KNEE, 0)
            light -= excess**2 / (excess + 1 - _TONE_MAP_KNEE)
        return cv2.convertScaleAbs(light ** (1 / _GAMMA), alpha=255)


@dataclass(frozen=True, eq=False)
class YuvConverter:
    """Converts the samples of one pixel format and color space."""

    yuv_to_rgb: np.ndarray
    """(3, 4): affine, to values from 0 to 255."""
    luma_gain: float
    luma_offset: float
    sdr_mapper: SdrMapper | None
    """None if the signal needs no mapping."""

    def convert_to_gray(self, luma: np.ndarray) -> np.ndarray:
        if self.sdr_mapper:
            signal = luma.astype(np.float32) * self.luma_gain + self.luma_offset
            return self.sdr_mapper.map_signal(signal)
        return cv2.addWeighted(luma, self.luma_gain, luma, 0, self.luma_offset, dtype=cv2.CV_8U)

    def convert_to_rgb(self, planes: list[np.ndarray]) -> np.ndarray:
        yuv = cv2.merge(planes)
        if self.sdr_mapper:
            signal = cv2.transform(yuv.astype(np.float32), self.yuv_to_rgb)
            return self.sdr_mapper.map_signal(signal)
        rgb = cv2.transform(yuv, self.yuv_to_rgb)
        return rgb if rgb.dtype == np.uint8 else cv2.convertScaleAbs(rgb)


@cache
def build_yuv_converter(
    bit_depth: int, is_full_range: bool, color_space: int, primaries: int, transfer: int
) -> YuvConverter:
    """`color_space`, `primaries` and `transfer` are H.273 code points."""
    scale = 2 ** (bit_depth - 8)
    black_level, luma_range, chroma_range = 16 * scale, 219 * scale, 224 * scale
    if is_full_range:
        black_level, luma_range, chroma_range = 0, 2**bit_depth - 1, 2**bit_depth - 1
    red, blue = _LUMA_COEFFICIENTS.get(color_space, _BT601_COEFFICIENTS)
    luma = np.array([red, 1 - red - blue, blue])
    rgb_to_yuv = np.array(
        [
            luma * luma_range,
            ([0, 0, 1] - luma) / (2 - 2 * blue) * chroma_range,
            ([1, 0, 0] - luma) / (2 - 2 * red) * chroma_range,
        ]
    )
    matrix = 255 * np.linalg.inv(rgb_to_yuv)
    affine = np.column_stack([matrix, -matrix @ [black_level, 128 * scale, 128 * scale]])
    is_bt2020, sdr_mapper = primaries == _BT2020_PRIMARIES, None
    if is_bt2020 or transfer in (_PQ_TRANSFER, _HLG_TRANSFER):
        table = _linearize_signal(np.linspace(0, 1, _TABLE_SIZE), transfer).astype(np.float32)
        sdr_mapper = SdrMapper(transfer, is_bt2020, table)
    return YuvConverter(affine, 255 / luma_range, -255 * black_level / luma_range, sdr_mapper)


def _linearize_signal(signal: np.ndarray, transfer: int) -> np.ndarray:
    if transfer == _PQ_TRANSFER:  # the EOTF of SMPTE ST 2084
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 299 / 16 * root)
        return ratio ** (8192 / 1305) * _PQ_PEAK_NITS / _REFERENCE_WHITE_NITS
    if transfer == _HLG_TRANSFER:  # the inverse OETF of ITU-R BT.2100
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene_light = np.where(signal <= 0.5, signal**2 / 3, highlights)
        # The system gamma is applied per channel, not to luminance, as an SDR camera's is. That
        # gives a scene the saturation that it has in SDR.
        return scene_light**_HLG_SYSTEM_GAMMA * _HLG_PEAK_NITS / _REFERENCE_WHITE_NITS
    return signal**_GAMMA
