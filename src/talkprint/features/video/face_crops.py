"""Selects the face crops of a clip that a face embedder receives."""

import numpy as np

from talkprint.features.streams import Stream

FACE_CROP_COUNT = 5
_MIN_RELATIVE_QUALITY = 0.5  # of the best crop's
LARGE_FACE_PIXELS = 40
"""The eye distance from which one face crop is as informative as several."""


def select_face_crops(qualities: Stream) -> np.ndarray:
    """Return the indices of up to FACE_CROP_COUNT good crops, spread over time."""
    indices = np.flatnonzero(qualities.values >= _MIN_RELATIVE_QUALITY * qualities.values.max())
    parts = np.array_split(indices, min(FACE_CROP_COUNT, len(indices)))
    return np.array([part[qualities.values[part].argmax()] for part in parts])
