"""Schedules the scans of the built-in face detector, which cost far more than tracking."""

from itertools import cycle

import numpy as np

from talkprint.features.tracking.alignment import EYE_ALIGNER, estimate_view
from talkprint.features.tracking.detection import (
    FALLBACK_SCANS,
    LARGE_FACE_SCAN,
    MEDIUM_FACE_SCAN,
    PROFILE_SCANS,
    ROLLED_SCANS,
    SMALL_FACE_SCAN,
    ScanConfig,
    scan_frame,
)
from talkprint.features.tracking.pose import Pose
from talkprint.features.tracking.views import SEARCH_VIEWS, FrameView
from talkprint.media import VideoFrame

_EMPTY_INTERVAL_SECONDS = 0.3  # while no face is tracked; it backs off to three times as long
_NEW_FACE_INTERVAL_SECONDS = 2.0
_EXHAUSTIVE_INTERVAL_SECONDS = 3.0
_NEW_FACE_SCANS = [
    scan
    for rare_scan in (SMALL_FACE_SCAN, *ROLLED_SCANS, *PROFILE_SCANS)
    for scan in (rare_scan, MEDIUM_FACE_SCAN)
]
_TILE_FACE_PIXELS, _MAX_TILE_SCAN_PIXELS = 30, 700
# Clear faces have logits of 15 to 25. A face that is upside down can reach 13.
_MIN_VIEW_LOGIT, _CERTAIN_LOGIT, _VIEW_MARGIN_LOGIT = 10.0, 15.0, 3.0
_MIN_LOG_ASPECT = 0.19  # undistorted faces stay below it
_ASPECT_GAIN = 1.2  # undoes the shrinkage of the regression
_MIN_CONTRAST_LEVELS = 0.5
_MIN_FADE_RATIO, _MIN_FADE_CORRELATION = 1.04, 0.98  # between frames about 0.1 s apart


class FaceSearch:
    """Runs every scan at the start of a shot, and later one slow scan at a time."""

    def __init__(self) -> None:
        self._scan_time = self._exhaustive_time = -np.inf
        self._empty_count = 0
        self._is_exhaustive = True
        self._fallback_scans = cycle(FALLBACK_SCANS)
        self._new_face_scans = cycle(_NEW_FACE_SCANS)
        self._views = cycle(SEARCH_VIEWS)

    def is_due(self, time: float, *, is_tracking: bool) -> bool:
        empty_interval = _EMPTY_INTERVAL_SECONDS * min(1 + self._empty_count / 8, 3)
        return time - self._scan_time >= (
            _NEW_FACE_INTERVAL_SECONDS if is_tracking else empty_interval
        )

    def start_search(self, time: float, *, is_new_shot: bool) -> None:
        """Begin the search of one frame, and decide whether it is exhaustive."""
        self._scan_time = time
        self._is_exhaustive = (
            is_new_shot and time - self._exhaustive_time >= _EXHAUSTIVE_INTERVAL_SECONDS
        )
        if self._is_exhaustive:
            self._exhaustive_time = time

    def find_first_faces(self, frame: VideoFrame) -> list[Pose]:
        """Return the eye poses in a frame in which nothing is tracked."""
        faces = _scan_common_sizes(frame)
        for scan in FALLBACK_SCANS if self._is_exhaustive else [next(self._fallback_scans)]:
            faces = faces or scan_frame(frame, scan, [])
        self._empty_count = 0 if faces else self._empty_count + 1
        return faces + _scan_tiles(frame, faces)

    def find_new_faces(
        self, frame: VideoFrame, known: list[Pose], *, after_loss: bool
    ) -> list[Pose]:
        """Return the eye poses of faces other than the `known` ones."""
        scan = MEDIUM_FACE_SCAN if after_loss else next(self._new_face_scans)
        faces = scan_frame(frame, scan, known)
        is_tiled = len(known + faces) > 1 or scan is SMALL_FACE_SCAN
        return faces + (_scan_tiles(frame, known + faces) if is_tiled else [])

    def find_view(
        self, frame: VideoFrame, current_view: FrameView, current_faces: list[Pose]
    ) -> FrameView | None:
        """Return another view of the uncorrected `frame`, if it shows a clearly better face."""
        current_logit = _score_best_face(current_view.transform_frame(frame), current_faces)
        if current_logit > _CERTAIN_LOGIT or (current_faces and not self._is_exhaustive):
            return None
        logits = {}
        for view in SEARCH_VIEWS if self._is_exhaustive else [next(self._views)]:
            if view != current_view:
                transformed = view.transform_frame(frame)
                faces = _scan_common_sizes(transformed) or scan_frame(
                    transformed, SMALL_FACE_SCAN, []
                )
                logits[view] = _score_best_face(transformed, faces)
        min_logit = max(
            current_logit + _VIEW_MARGIN_LOGIT, _CERTAIN_LOGIT if current_faces else _MIN_VIEW_LOGIT
        )
        views = [view for view, logit in logits.items() if logit > min_logit]
        return max(views, key=logits.__getitem__, default=None)


def refine_aspect(frame: VideoFrame, view: FrameView, faces: list[Pose]) -> FrameView:
    """Return `view`, with another stretch if the `faces` in its `frame` are clearly distorted."""
    _, log_aspects = estimate_view(EYE_ALIGNER.extract_features(frame, faces)).T
    log_aspect = float(np.median(log_aspects))
    is_distorted = view.stretch != 1 or abs(log_aspect) > _MIN_LOG_ASPECT
    return view.correct_aspect(_ASPECT_GAIN * log_aspect) if is_distorted else view


def is_blank_or_fading(frames: list[VideoFrame]) -> bool:
    """Return whether the last of consecutive `frames` is uniform, or they fade in or out."""
    indices = sorted({0, len(frames) // 2, len(frames) - 1})
    thumbnails = [frames[index].grey(32).ravel() for index in indices]
    contrasts = np.array([thumbnail.std() for thumbnail in thumbnails])
    if contrasts[-1] < _MIN_CONTRAST_LEVELS:
        return True
    if len(indices) < 3 or contrasts[1] == 0 or len(thumbnails[1]) != len(thumbnails[2]):
        return False
    steps = np.diff(np.log(contrasts + 1e-3))
    is_monotonic = max(steps.min(), -steps.max()) > np.log(_MIN_FADE_RATIO)
    return is_monotonic and np.corrcoef(thumbnails[1:])[0, 1] > _MIN_FADE_CORRELATION


def _score_best_face(frame: VideoFrame, faces: list[Pose]) -> float:
    return max(float(EYE_ALIGNER.score_poses(frame, faces).max()), 0.0) if faces else 0.0


def _scan_common_sizes(frame: VideoFrame) -> list[Pose]:
    # Faces cost the cascade most, so large ones are detected at low resolution and masked.
    faces = scan_frame(frame, LARGE_FACE_SCAN, [])
    return faces + scan_frame(frame, MEDIUM_FACE_SCAN, faces)


def _scan_tiles(frame: VideoFrame, known: list[Pose]) -> list[Pose]:
    """Return further faces as small as the smallest `known` one, as in a video call's grid."""
    if not known:
        return []
    face_pixels = 100 * min(abs(pose.unit) for pose in known)
    side = round(np.sqrt(frame.width * frame.height) * _TILE_FACE_PIXELS / face_pixels)
    if side <= MEDIUM_FACE_SCAN.side_pixels:
        return []
    return scan_frame(
        frame, ScanConfig(min(side, _MAX_TILE_SCAN_PIXELS), 2 * _TILE_FACE_PIXELS), known
    )
