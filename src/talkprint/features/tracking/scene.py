"""Multi-target tracking: schedules face detection, and keeps one tracker per face."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from talkprint.features.tracking.association import TrackIdAssigner
from talkprint.features.tracking.close_up import detect_face_above_mouth, detect_mouth
from talkprint.features.tracking.detection import Proposal, verify_proposals
from talkprint.features.tracking.face_quality import extract_face_crop
from talkprint.features.tracking.landmarks import Detection, detect_faces
from talkprint.features.tracking.pose import EYE_DISTANCE_UNITS, Pose
from talkprint.features.tracking.search import FaceSearch, is_blank_or_fading, refine_aspect
from talkprint.features.tracking.trackers import (
    CloseUpTracker,
    DetectorGuidedTracker,
    FaceTracker,
    Tracker,
)
from talkprint.features.tracking.tracklets import MouthTracklet
from talkprint.features.tracking.views import IDENTITY_VIEW, FrameView
from talkprint.features.video.face_crops import LARGE_FACE_PIXELS
from talkprint.inference.protocols import FaceDetector
from talkprint.media import VideoFrame

MAX_FACES = 25
MIN_TRACKLET_SECONDS, MAX_TRACKLET_SECONDS = 0.2, 8.0
_KEYFRAME_INTERVAL_SECONDS, _MAX_KEYFRAME_INTERVAL_FRAMES = 0.19, 6
_CROP_INTERVAL_SECONDS = 0.5
_DETECTION_INTERVAL_SECONDS = 1.0  # doubled while the largest face is large
_RECOVERY_TIMEOUT_SECONDS = 1.0
_PRIOR_VOTES = 6  # the cascade votes that a lost track's pose or a detection counts as


def follow_mouths(pictures: Iterable[VideoFrame]) -> Iterator[MouthTracklet]:
    """Track every mouth in a sequence of frames, in constant memory.

    Yields each tracklet when it ends, which is after at most MAX_TRACKLET_SECONDS.
    """
    scene = SceneTracker()
    for frame in pictures:
        yield from scene.add_frame(frame)
    yield from scene.finish_tracking()


@dataclass
class _CropState:
    time: float = -np.inf
    offset: tuple[complex, complex] = 0j, 0j
    """From the tracker's eye pose to that of the last detection."""
    confidence: float = 0.0


class SceneTracker:
    """Tracks up to MAX_FACES faces. Only keyframes are analyzed; other poses are interpolated.

    Trackers work in a view of the frames in which faces are upright and undistorted.

    Args:
        detector: A network that takes precedence over the built-in detector.
        crop_faces: Whether tracklets include face crops.
    """

    def __init__(self, detector: FaceDetector | None = None, *, crop_faces: bool = False) -> None:
        self._detector, self._crop_faces = detector, crop_faces
        self._trackers: list[Tracker] = []
        self._id_assigner, self._search = TrackIdAssigner(), FaceSearch()
        self._view, self._view_to_frame = IDENTITY_VIEW, np.eye(3)
        self._pending_frames: list[VideoFrame] = []
        self._ended_tracklets: list[MouthTracklet] = []
        self._detections: list[Detection] = []
        self._crop_states: dict[Tracker, _CropState] = {}
        self._lost_faces: list[tuple[float, Pose]] = []
        self._keyframe_time = self._detection_time = -np.inf
        self._is_new_shot = True
        self._is_aspect_checked = False

    def add_frame(self, frame: VideoFrame) -> list[MouthTracklet]:
        """Track the next frame, and return the tracklets that have ended."""
        self._pending_frames.append(frame)
        if (
            abs(frame.time - self._keyframe_time) >= _KEYFRAME_INTERVAL_SECONDS
            or len(self._pending_frames) == _MAX_KEYFRAME_INTERVAL_FRAMES
        ):
            self._process_pending_frames()
        tracklets, self._ended_tracklets = self._ended_tracklets, []
        return tracklets

    def finish_tracking(self) -> list[MouthTracklet]:
        """Return the remaining tracklets. Call it once, after the last frame."""
        if self._pending_frames:
            self._process_pending_frames()
        self._end_tracks(self._trackers)
        return self._ended_tracklets

    def _process_pending_frames(self) -> None:
        frames, self._pending_frames = self._pending_frames, []
        time = self._keyframe_time = frames[-1].time
        self._advance_trackers([self._view.transform_frame(frame) for frame in frames])
        is_scan_due = self._search.is_due(time, is_tracking=bool(self._trackers))
        is_scan_due = self._is_new_shot or (is_scan_due and not self._detections)
        is_detection_due = self._is_detection_due(time)
        if is_scan_due or is_detection_due or self._lost_faces:
            if is_blank_or_fading(frames):
                self._is_new_shot = True
                return
            self._start_new_tracks(frames[-1], scan=is_scan_due, detect=is_detection_due)
        if self._crop_faces:
            self._add_face_crops(self._view.transform_frame(frames[-1]))

    def _advance_trackers(self, frames: list[VideoFrame]) -> None:
        active: list[Tracker] = []
        lost: list[Tracker] = []
        # Of two trackers on one mouth the first is kept, so a face replaces a close-up.
        for tracker in sorted(self._trackers, key=lambda tracker: tracker.is_close_up):
            remaining = frames
            if frames[-1].time - tracker.builder.times[0] > MAX_TRACKLET_SECONDS:
                track_id = self._id_assigner.assign_id(tracker)
                self._emit_tracklet(tracker.split_tracklet(track_id, frames[0]))
                remaining = frames[1:]
            is_tracked = not remaining or tracker.track_frames(remaining)
            is_duplicate = tracker.pose.overlaps_any([other.pose for other in active])
            (active if is_tracked and not is_duplicate else lost).append(tracker)
        self._end_tracks(lost)
        self._lost_faces += [(frames[-1].time, eyes) for eyes in _get_eye_poses(lost)]
        self._is_new_shot |= bool(lost)

    def _end_tracks(self, trackers: list[Tracker]) -> None:
        for tracker in trackers:
            times = tracker.builder.times
            if times[-1] - times[0] >= MIN_TRACKLET_SECONDS or tracker.builder.face_crops:
                self._emit_tracklet(tracker.build_tracklet(self._id_assigner.assign_id(tracker)))
            self._id_assigner.release_id(tracker)
            self._crop_states.pop(tracker, None)
        self._trackers = [tracker for tracker in self._trackers if tracker not in trackers]

    def _emit_tracklet(self, tracklet: MouthTracklet) -> None:
        to_frame = self._view_to_frame[:2, :2] @ tracklet.patch_to_frame
        to_frame[..., 2] += self._view_to_frame[:2, 2]
        self._ended_tracklets.append(replace(tracklet, patch_to_frame=to_frame))

    def _is_detection_due(self, time: float) -> bool:
        largest_unit = max((abs(detection.pose.unit) for detection in self._detections), default=0)
        is_large = EYE_DISTANCE_UNITS * largest_unit >= LARGE_FACE_PIXELS
        is_due = abs(time - self._detection_time) >= _DETECTION_INTERVAL_SECONDS * (1 + is_large)
        return self._detector is not None and (is_due or self._is_new_shot)

    def _start_new_tracks(self, source: VideoFrame, *, scan: bool, detect: bool) -> None:
        """Look for untracked faces in `source`, the keyframe before the view is applied."""
        frame = self._view.transform_frame(source)
        is_new_shot, self._is_new_shot = self._is_new_shot, False
        self._recover_lost_faces(frame)
        if detect:
            self._run_detector(frame)
        if scan and len(self._trackers) < MAX_FACES:
            self._search.start_search(frame.time, is_new_shot=is_new_shot)
            if not self._detections and self._trackers:
                known = _get_eye_poses(self._trackers)
                self._start_tracks(
                    frame, self._search.find_new_faces(frame, known, after_loss=is_new_shot)
                )
            elif not self._detections:
                self._start_tracks(frame, self._search.find_first_faces(frame))
            if view := self._search.find_view(source, self._view, _get_eye_poses(self._trackers)):
                self._is_aspect_checked = False
                frame = self._switch_view(source, view)
            if not self._trackers and not self._lost_faces and (mouth := detect_mouth(frame)):
                faces = detect_face_above_mouth(frame, mouth)
                self._trackers += [
                    FaceTracker(frame, faces[0]) if faces else CloseUpTracker(frame, mouth)
                ]
        if not self._is_aspect_checked:
            self._check_aspect(source)

    def _check_aspect(self, source: VideoFrame) -> None:
        for _ in range(2):  # a large distortion is underestimated at first
            if not (verified := [t.eyes for t in self._trackers if type(t) is FaceTracker]):
                return
            self._is_aspect_checked = True
            view = refine_aspect(self._view.transform_frame(source), self._view, verified)
            if view == self._view:
                return
            self._switch_view(source, view)

    def _switch_view(self, source: VideoFrame, view: FrameView) -> VideoFrame:
        """Restart tracking in `view`, and return that view of the keyframe `source`."""
        for tracker in self._trackers:
            tracker.builder.face_crops.clear()
        self._end_tracks(self._trackers)
        self._lost_faces.clear()
        self._view, (self._view_to_frame, _) = view, view.compute_transform(source)
        frame = view.transform_frame(source)
        if self._detector:
            self._run_detector(frame)
        if not self._trackers:
            self._start_tracks(frame, self._search.find_first_faces(frame))
        return frame

    def _recover_lost_faces(self, frame: VideoFrame) -> None:
        """Retry at the last pose, where a face usually is after a flash or an occlusion."""
        tracked = _get_eye_poses(self._trackers)
        self._lost_faces = [
            (time, eyes)
            for time, eyes in self._lost_faces
            if frame.time - time < _RECOVERY_TIMEOUT_SECONDS and not eyes.overlaps_any(tracked)
        ]
        proposals = [Proposal(eyes, _PRIOR_VOTES) for _, eyes in self._lost_faces]
        self._start_tracks(frame, verify_proposals(frame, proposals, tracked))

    def _start_tracks(self, frame: VideoFrame, faces: list[Pose]) -> None:
        for eyes in faces[: MAX_FACES - len(self._trackers)]:
            self._trackers.append(FaceTracker(frame, eyes))

    def _run_detector(self, frame: VideoFrame) -> None:
        """Start a track on each new detection: by the eye aligner if it verifies the face."""
        self._detection_time = frame.time
        self._detections = detect_faces(frame, self._detector)[:MAX_FACES]
        for eyes, confidence in self._detections:
            tracked = _get_eye_poses(self._trackers)
            if len(self._trackers) < MAX_FACES and not eyes.overlaps_any(tracked):
                if verified := verify_proposals(frame, [Proposal(eyes, _PRIOR_VOTES)], tracked):
                    self._start_tracks(frame, verified)
                else:
                    self._trackers.append(
                        DetectorGuidedTracker(frame, eyes, self._get_detected_poses)
                    )
            for tracker in self._trackers:
                if isinstance(tracker, FaceTracker) and eyes.overlaps_any([tracker.eyes]):
                    offset = tracker.eyes.compute_offset(eyes)
                    self._crop_states[tracker] = _CropState(-np.inf, offset, confidence)

    def _get_detected_poses(self) -> list[Pose]:
        return [detection.pose for detection in self._detections]

    def _add_face_crops(self, frame: VideoFrame) -> None:
        for tracker in self._trackers:
            state = self._crop_states.setdefault(tracker, _CropState())
            if (
                isinstance(tracker, FaceTracker)
                and frame.time - state.time >= _CROP_INTERVAL_SECONDS
            ):
                state.time, eyes = frame.time, tracker.eyes
                # The eye aligner has no confidence in a face that only the detector can follow.
                is_guided = isinstance(tracker, DetectorGuidedTracker)
                crop = extract_face_crop(
                    frame, eyes, eyes.apply_offset(*state.offset), is_guided * state.confidence / 2
                )
                tracker.builder.face_crops.append(crop)


def _get_eye_poses(trackers: list[Tracker]) -> list[Pose]:
    return [tracker.eyes for tracker in trackers if isinstance(tracker, FaceTracker)]
