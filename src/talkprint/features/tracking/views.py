"""Corrections for video that is stored sideways, upside down or with a wrong aspect ratio."""

from typing import NamedTuple

import numpy as np

from talkprint.features.tracking.pose import build_affine
from talkprint.media import VideoFrame
from talkprint.media.video_frame import build_scaling_matrix

STRETCH_FACTORS = 1 / 2, 3 / 4, 1.0, 4 / 3, 2.0


class FrameView(NamedTuple):
    """Rotates a frame counterclockwise by `quarter_turns`, then scales its width by `stretch`."""

    quarter_turns: int = 0
    stretch: float = 1.0

    def compute_transform(self, frame: VideoFrame) -> tuple[np.ndarray, tuple[int, int]]:
        """Return the affine (3, 3) from view pixels to `frame` pixels, and the view's size."""
        width, height = (frame.width, frame.height)[:: -1 if self.quarter_turns % 2 else 1]
        rotation = 1j**self.quarter_turns
        frame_center = complex(frame.width - 1, frame.height - 1) / 2
        corner = frame_center - rotation * complex(width - 1, height - 1) / 2
        matrix = np.vstack([build_affine(corner, rotation), (0, 0, 1)])
        size = max(round(width * self.stretch), 1), height
        return matrix @ build_scaling_matrix(1 / self.stretch, 1), size

    def transform_frame(self, frame: VideoFrame) -> VideoFrame:
        return frame if self == IDENTITY_VIEW else frame.transform(*self.compute_transform(frame))

    def correct_aspect(self, log_aspect: float) -> FrameView:
        """Return the view that best corrects faces that are exp(`log_aspect`) times too wide."""
        errors = np.abs(np.log(STRETCH_FACTORS) - np.log(self.stretch) + log_aspect)
        return self._replace(stretch=STRETCH_FACTORS[errors.argmin()])


IDENTITY_VIEW = FrameView()
SEARCH_VIEWS = (
    IDENTITY_VIEW,
    FrameView(1),
    FrameView(3),
    FrameView(2),
    FrameView(stretch=2.0),
    FrameView(stretch=0.5),
)
"""The cascade tolerates the smaller STRETCH_FACTORS, so they need no search."""
