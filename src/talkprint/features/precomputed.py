"""Maps the precomputed features of a corpus to the streams that the papers' experts read."""

import cv2
import numpy as np

from talkprint.core.types import FailureCause, Modality
from talkprint.features.audio.spectra import build_dct_basis
from talkprint.features.clip_features import ClipFeatures
from talkprint.features.streams import Stream, append_deltas

_THUMBNAIL_SIZE_PIXELS = 16, 12  # mouth images of this size replace the color profiles
_DCT_COEFFICIENT_COUNT = 3  # per axis; they replace the lip geometry


def convert_feature_arrays(name: str, arrays: dict[str, np.ndarray]) -> ClipFeatures:
    """Convert precomputed arrays to the features of the clip `name`.

    Args:
        name: The clip's name.
        arrays: "mfcc" (T, D) with "audio_rate"; "lips" (T, D) or "mouth" (T, H, W[, 3]) with
            "video_rate". Rates are in frames per second. One modality may be absent.
    """

    def build_stream(values: np.ndarray, rate_key: str = "video_rate") -> Stream:
        return Stream((np.arange(len(values)) + 0.5) / arrays[rate_key], values.astype(np.float32))

    streams = {}
    if "mfcc" in arrays:
        streams["mfcc_cmn"] = streams["mfcc_energy"] = build_stream(arrays["mfcc"], "audio_rate")
    if "lips" in arrays:
        streams["lip_color_profiles"] = build_stream(arrays["lips"])
        streams["lip_geometry"] = build_stream(append_deltas(arrays["lips"].astype(float)))
    elif "mouth" in arrays:
        images = arrays["mouth"].astype(np.float32)
        gray = images.mean(axis=3) if images.ndim == 4 else images
        size = _THUMBNAIL_SIZE_PIXELS
        thumbnails = np.array([cv2.resize(g, size, interpolation=cv2.INTER_AREA) for g in gray])
        x_basis, y_basis = (build_dct_basis(_DCT_COEFFICIENT_COUNT, length) for length in size)
        coefficients = (y_basis @ thumbnails @ x_basis.T).reshape(len(gray), -1)
        streams["lip_color_profiles"] = build_stream(thumbnails.reshape(len(gray), -1))
        streams["lip_geometry"] = build_stream(append_deltas(coefficients))
    failures = {}
    if "mfcc_energy" not in streams:
        failures[Modality.AUDIO] = FailureCause.NO_AUDIO_ARRAY
    if "lip_geometry" not in streams:
        failures[Modality.VIDEO] = FailureCause.NO_VIDEO_ARRAY
    duration = max(float(stream.times[-1]) for stream in streams.values())
    return ClipFeatures(name, duration, streams, failures=failures)
