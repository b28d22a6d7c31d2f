"""Video degradations that depend on the position of the face: occlusions and the mouth crop.

Polygons are in mouth patch pixels: the mouth is centered on (32, 30) and about 30 wide, and the
outer eye corners are 56 apart and 44 above it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from talkprint.degradations.base import Event, ParametricDegradation
from talkprint.features.tracking import MouthTracklet, follow_mouths
from talkprint.media import VideoFrame

_MOUTH_CENTER = np.array([32.0, 30.0])
_FRAME_BATCH_SIZE = 250  # frames buffered during face tracking


@dataclass(frozen=True)
class FaceDegradation(ParametricDegradation):
    """A degradation of a region of the face. `scale` multiplies the region's default size."""

    parameter_range = 0.1, 4
    scale: float = 1.0

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        return apply_face_degradations([self], events)

    def degrade_frame(self, frame: VideoFrame, transforms: list[np.ndarray]) -> VideoFrame | None:
        """Return the degraded frame, or None to drop it.

        Args:
            transforms: Each face's affine (2, 3) from patch to frame, the longest track first.
        """
        raise NotImplementedError


class _Occlusion(FaceDegradation):
    """Fills a polygon on every face. A frame without a face is unchanged."""

    polygon: ClassVar[tuple[tuple[int, int], ...]]
    """Relative to the center of the mouth."""
    color: ClassVar[tuple[int, int, int]]

    def degrade_frame(self, frame: VideoFrame, transforms: list[np.ndarray]) -> VideoFrame:
        center = np.mean(self.polygon, axis=0)
        polygon = _MOUTH_CENTER + center + self.scale * (self.polygon - center)
        pixels = frame.rgb()
        for transform in transforms:
            vertices = polygon @ transform[:, :2].T + transform[:, 2]
            fixed_point = np.rint(16 * vertices).astype(np.int32)
            cv2.fillConvexPoly(pixels, fixed_point, self.color, cv2.LINE_AA, shift=4)
        return VideoFrame.from_array(frame.time, pixels)


class CoveredMouth(_Occlusion):
    """A gray rectangle over the lips."""

    name = "covered-mouth"
    polygon = (-26, -13), (26, -13), (26, 22), (-26, 22)
    color = 110, 110, 110


class CoveredEyes(_Occlusion):
    """A dark rectangle over the eyes and eyebrows."""

    name = "covered-eyes"
    polygon = (-40, -58), (40, -58), (40, -32), (-40, -32)
    color = 20, 20, 20


class FaceMask(_Occlusion):
    """A light blue mask from the bridge of the nose to below the chin."""

    name = "mask"
    polygon = (0, -34), (40, -24), (36, 10), (16, 32), (-16, 32), (-36, 10), (-40, -24)
    color = 160, 200, 225


class MouthCrop(FaceDegradation):
    """Crops to the mouth of the longest face track, at 96x64. Drops a frame without a face."""

    name = "mouth-crop"

    def degrade_frame(self, frame: VideoFrame, transforms: list[np.ndarray]) -> VideoFrame | None:
        if not transforms:
            return None
        size, scale = (96, 64), 0.6 * self.scale
        left, top = _MOUTH_CENTER - scale * (np.array(size) - 1) / 2
        to_patch = np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])
        return VideoFrame.from_array(frame.time, frame.crop(transforms[0] @ to_patch, size))


def apply_face_degradations(
    degradations: Sequence[FaceDegradation], events: Iterable[Event]
) -> Iterator[Event]:
    """Track the faces once, in the undegraded frames, and apply `degradations`, any crop last."""
    ordered = sorted(degradations, key=lambda degradation: isinstance(degradation, MouthCrop))
    for event, transforms in _locate_faces(events):
        result: Event | None = event
        for degradation in ordered:
            if isinstance(result, VideoFrame):
                result = degradation.degrade_frame(result, transforms)
        if result is not None:
            yield result


class _Track(NamedTuple):
    times: np.ndarray  # (T,)
    transforms: np.ndarray  # (T, 2, 3)


def _locate_faces(events: Iterable[Event]) -> Iterator[tuple[Event, list[np.ndarray]]]:
    """Yield each event with each track's transform at the nearest time, which fills its gaps."""
    frames: list[VideoFrame] = []
    tracks: list[_Track] = []

    def flush_frames() -> Iterator[tuple[Event, list[np.ndarray]]]:
        tracks[:] = _link_tracklets(follow_mouths(frames)) or tracks
        for frame in frames:
            yield frame, [t.transforms[abs(t.times - frame.time).argmin()] for t in tracks]
        frames.clear()

    for event in events:
        if isinstance(event, VideoFrame):
            frames.append(event)
        else:
            yield event, []
        if len(frames) == _FRAME_BATCH_SIZE:
            yield from flush_frames()
    yield from flush_frames()


def _link_tracklets(tracklets: Iterable[MouthTracklet]) -> list[_Track]:
    """Join tracklets by position alone, longest track first.

    Track ids are not used: after a cut, the occlusion must move to the new face.
    """
    tracks: list[_Track] = []
    for tracklet in sorted(tracklets, key=lambda tracklet: tracklet.times[0]):
        track = _Track(tracklet.times, tracklet.patch_to_frame)
        distances = [
            (np.abs(earlier.transforms[-1] - track.transforms[0]).sum(), index)
            for index, earlier in enumerate(tracks)
            if earlier.times[-1] <= track.times[0]
        ]
        if distances:
            earlier = tracks.pop(min(distances)[1])
            track = _Track(*map(np.concatenate, zip(earlier, track, strict=True)))
        tracks.append(track)
    return sorted(tracks, key=lambda track: -len(track.times))
