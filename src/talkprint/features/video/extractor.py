"""Face tracks: the video streams of one face, computed from its tracklets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from talkprint.core.types import QualityMeasures, Segment
from talkprint.features.streams import Stream, append_deltas, concatenate_streams
from talkprint.features.synchrony_inputs import downsample_patches
from talkprint.features.tracking import MouthTracklet, track_lips
from talkprint.features.tracking.pose import EYE_DISTANCE_UNITS
from talkprint.features.video.lip_measures import (
    compute_color_profiles,
    compute_lip_geometry,
    compute_lip_opening,
)

MIN_LIP_QUALITY = 0.3
"""The lips count as visible from this tracker confidence."""
_MIN_RELATIVE_CONTRAST = 0.5  # of the tracklet's median
PATCH_INTERVAL_SECONDS = 0.16  # adjacent frames are redundant


@dataclass(frozen=True, eq=False)
class FaceTrack:
    """The features of one face over a span of time."""

    track_id: int
    boxes: Stream
    """(T, 4): x, y, width and height in pixels of the displayed frame, in every tracked frame."""
    eye_distances: Stream
    """(T,) pixels, at the times of `boxes`."""
    is_mouth_crop: bool
    streams: Mapping[str, Stream]
    """Never empty streams. Those of the lips have only the frames with visible lips."""

    @property
    def segment(self) -> Segment:
        return Segment(float(self.boxes.times[0]), float(self.boxes.times[-1]))

    @property
    def lip_seconds(self) -> float:
        return self.streams["lip_quality"].seconds if "lip_quality" in self.streams else 0.0

    @property
    def quality(self) -> QualityMeasures:
        lips = self.streams.get("lip_quality")
        times = (lips or self.boxes).times
        return QualityMeasures(
            lip_seconds=self.lip_seconds,
            lip_quality=float(lips.values.mean()) if lips else None,
            is_mouth_crop=self.is_mouth_crop,
            eye_distance_pixels=float(np.median(self.eye_distances.sample_at(times))),
        )

    def crop(self, start: float, end: float) -> Self:
        """Return the frames from `start` to `end` seconds."""
        streams = {name: stream.crop(start, end) for name, stream in self.streams.items()}
        return replace(
            self,
            boxes=self.boxes.crop(start, end),
            eye_distances=self.eye_distances.crop(start, end),
            streams={name: stream for name, stream in streams.items() if stream},
        )


def extract_face_track(tracklet: MouthTracklet) -> FaceTrack:
    """Track the lips in `tracklet`, and compute its streams."""
    streams = _extract_lip_streams(tracklet)
    if tracklet.face_crops:
        times, pixels, qualities = map(np.array, zip(*tracklet.face_crops, strict=True))
        streams["face_crops"] = Stream(times, pixels)
        streams["face_quality"] = Stream(times, qualities.astype(np.float32))
    eye_distances = EYE_DISTANCE_UNITS * np.linalg.norm(tracklet.patch_to_frame[:, :, 0], axis=1)
    return FaceTrack(
        track_id=tracklet.track_id,
        boxes=Stream(tracklet.times, tracklet.compute_boxes()),
        eye_distances=Stream(tracklet.times, eye_distances),
        is_mouth_crop=tracklet.cropped,
        streams=streams,
    )


def merge_face_tracks(tracks: Iterable[FaceTrack]) -> tuple[FaceTrack, ...]:
    """Concatenate the `tracks` that share an id, which must be in order of time. Sort by id."""
    parts_by_id: defaultdict[int, list[FaceTrack]] = defaultdict(list)
    for track in tracks:
        parts_by_id[track.track_id].append(track)
    return tuple(
        replace(
            parts[0],
            boxes=Stream.concatenate([part.boxes for part in parts]),
            eye_distances=Stream.concatenate([part.eye_distances for part in parts]),
            streams=concatenate_streams(part.streams for part in parts),
        )
        for _, parts in sorted(parts_by_id.items())
    )


def _detect_faded_patches(patches: np.ndarray) -> np.ndarray:
    """Return a mask (T,) of the `patches` whose contrast a fade or a flash has reduced."""
    contrasts = patches[:, ::4, ::4, 1].std(axis=(1, 2), dtype=np.float32)
    return contrasts < _MIN_RELATIVE_CONTRAST * np.median(contrasts)


def _extract_lip_streams(tracklet: MouthTracklet) -> dict[str, Stream]:
    times, patches = tracklet.times, tracklet.patches
    lips = track_lips(patches)
    visible = np.flatnonzero((lips.quality >= MIN_LIP_QUALITY) & ~_detect_faded_patches(patches))
    if not len(visible):
        return {}
    linear, origin = tracklet.patch_to_frame[:, :, :2], tracklet.patch_to_frame[:, None, :, 2]
    contour = np.concatenate([lips.outer, lips.inner], axis=1) @ linear.mT + origin
    values = {
        "lip_contour": contour.astype(np.float32),
        "lip_quality": lips.quality.astype(np.float32),
        "lip_opening": compute_lip_opening(lips.inner),
        "lip_geometry": append_deltas(compute_lip_geometry(lips.outer)),
        "lip_color_profiles": compute_color_profiles(patches, lips.outer),
        "mouth_frames": downsample_patches(patches),
    }
    streams = {name: Stream(times, value)[visible] for name, value in values.items()}
    _, subsampled = np.unique((times[visible] + 1e-3) // PATCH_INTERVAL_SECONDS, return_index=True)
    return streams | {"mouth": Stream(times, patches)[visible[subsampled]]}
