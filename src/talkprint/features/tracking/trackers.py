"""Single-target trackers: of a face, and of a mouth in close-up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from talkprint.features.tracking.alignment import (
    COARSE,
    EYE_ALIGNER,
    FINE,
    MEDIUM,
    MOUTH_ALIGNER,
    estimate_view,
)
from talkprint.features.tracking.appearance import (
    AppearanceDescriptor,
    HeadTemplate,
    compute_appearance,
)
from talkprint.features.tracking.pose import EYES_TO_MOUTH_UNITS, Pose
from talkprint.features.tracking.tracklets import MouthTracklet, TrackletBuilder
from talkprint.media import VideoFrame

_ALIGNMENT_INTERVAL_SECONDS = 0.9
_MIN_TRACKING_LOGIT = -3.0
_MAX_INTERPOLATED_UNITS = 5.0  # a larger displacement is tracked frame by frame
_VELOCITY_DAMPING = 0.7
# Template match scores. Another face at the same position can reach 0.94.
_REALIGN_MATCH_SCORE, _MIN_MATCH_SCORE = 0.95, 0.8
_MIN_CONTINUITY_SCORE = 1.6  # match score plus appearance similarity; lower may be a shot cut
_MIN_ADJACENT_SCORE, _CUT_SIMILARITY_WEIGHT = 1.03, 0.2
_MIN_APPEARANCE_UPDATE_RATE = 0.15
_FREE_MOUTH_DEVIATION_UNITS = 11  # from the predicted offset; more is penalized in the logit
_MOUTH_PROTRUSION_UNITS = 13  # in front of the outer eye corners


class Tracker(ABC):
    """Estimates a mouth's pose in every frame, and accumulates the current tracklet."""

    is_close_up: bool
    pose: Pose
    appearance: AppearanceDescriptor
    builder: TrackletBuilder
    _alignment_time: float

    def __init__(self, frame: VideoFrame, pose: Pose) -> None:
        self._velocity = 0j
        self._start_tracklet(frame, pose)

    def track_frames(self, frames: list[VideoFrame]) -> bool:
        """Locate the target in the last frame and interpolate. Return False if it is lost."""
        keyframe, start = frames[-1], self.pose
        predicted = Pose(start.origin + self._velocity * len(frames), start.unit)
        pose, match_score = self._estimate_motion(keyframe, predicted)
        is_mismatch = match_score < _MIN_MATCH_SCORE
        if len(frames) > 1 and (
            is_mismatch or abs(start.compute_offset(pose)[0]) > _MAX_INTERPOLATED_UNITS
        ):
            return all(self.track_frames([frame]) for frame in frames)
        aligned = None
        is_due = keyframe.time - self._alignment_time >= _ALIGNMENT_INTERVAL_SECONDS
        if is_due or match_score < _REALIGN_MATCH_SCORE:
            aligned = self._align_pose(frames, pose, match_score)
            if aligned is None:
                return False
            pose = aligned if is_mismatch else pose
        for count, frame in enumerate(frames, 1):
            self.builder.add_frame(frame, start.interpolate_to(pose, count / len(frames)))
        self.pose, self._last_frame = pose, keyframe
        self._velocity = _VELOCITY_DAMPING * (pose.origin - start.origin) / len(frames)
        if aligned is not None:
            self._resume_tracking(keyframe, aligned, pose.interpolate_to(aligned, 0.5))
        return True

    def build_tracklet(self, track_id: int) -> MouthTracklet:
        return self.builder.build_tracklet(track_id, cropped=self.is_close_up)

    def split_tracklet(self, track_id: int, frame: VideoFrame) -> MouthTracklet:
        """Return the current tracklet, and start the next one at `frame`."""
        tracklet = self.build_tracklet(track_id)
        self._start_tracklet(frame, self._estimate_motion(frame, self.pose)[0])
        return tracklet

    def _start_tracklet(self, frame: VideoFrame, pose: Pose) -> None:
        self.builder, self._last_frame = TrackletBuilder(), frame
        self.builder.add_frame(frame, pose)
        self._resume_tracking(frame, pose, pose)

    def _resume_tracking(self, frame: VideoFrame, aligned: Pose, pose: Pose) -> None:
        self.builder.add_alignment(aligned, pose)
        self.pose, self._alignment_time = pose, frame.time

    @abstractmethod
    def _estimate_motion(self, frame: VideoFrame, predicted: Pose) -> tuple[Pose, float]:
        """Return the pose relative to an earlier frame, and a match score of at most 1."""

    @abstractmethod
    def _align_pose(self, frames: list[VideoFrame], pose: Pose, match_score: float) -> Pose | None:
        """Return the pose from the last of `frames` alone, or None if the target is lost."""


class FaceTracker(Tracker):
    is_close_up = False

    def __init__(self, frame: VideoFrame, eyes: Pose) -> None:
        features = EYE_ALIGNER.extract_features(frame, [eyes])
        self._yaw = float(estimate_view(features)[0, 0])
        self.appearance = self._last_appearance = compute_appearance(
            frame, eyes, features, self._yaw
        )
        self._eyes_to_mouth = self._predict_mouth_offset()
        self._alignment_count = 1
        self._is_mouth_visible = False
        super().__init__(frame, self._locate_mouth(frame, eyes))

    @property
    def eyes(self) -> Pose:
        return self.pose.apply_offset(-self._eyes_to_mouth)

    def _resume_tracking(self, frame: VideoFrame, aligned: Pose, pose: Pose) -> None:
        super()._resume_tracking(frame, aligned, pose)
        self._template = HeadTemplate(frame, pose)

    def _estimate_motion(self, frame: VideoFrame, predicted: Pose) -> tuple[Pose, float]:
        return self._template.match_frame(frame, predicted)

    def _align_pose(self, frames: list[VideoFrame], pose: Pose, match_score: float) -> Pose | None:
        frame = frames[-1]
        stages = (COARSE, COARSE, MEDIUM) if match_score < _MIN_MATCH_SCORE else (MEDIUM,)
        poses = EYE_ALIGNER.align_poses(frame, [pose.apply_offset(-self._eyes_to_mouth)], stages)
        features = EYE_ALIGNER.extract_features(frame, poses)
        self._yaw = float(estimate_view(features)[0, 0])
        appearance = compute_appearance(frame, poses[0], features, self._yaw)
        similarity = max(
            map(appearance.compute_similarity, (self._last_appearance, self.appearance))
        )
        has_changed = max(match_score, _MIN_MATCH_SCORE) + similarity < _MIN_CONTINUITY_SCORE
        if EYE_ALIGNER.compute_logits(features)[0] < _MIN_TRACKING_LOGIT:
            return None
        if has_changed and self._detect_cut(frames, similarity):
            return None
        self._last_appearance = appearance
        self._alignment_count += 1
        update_rate = max(1 / self._alignment_count, _MIN_APPEARANCE_UPDATE_RATE)
        self.appearance = self.appearance.interpolate_to(appearance, update_rate)
        return self._locate_mouth(frame, EYE_ALIGNER.refine_poses(features, poses, FINE)[0])

    def _detect_cut(self, frames: list[VideoFrame], similarity: float) -> bool:
        """Return whether the appearance changed between two adjacent frames, not gradually."""
        pose, min_score = self.pose, 1.0
        for previous, current in pairwise([self._last_frame, *frames]):
            pose, score = HeadTemplate(previous, pose).match_frame(current, pose)
            min_score = min(min_score, score)
        return min_score + _CUT_SIMILARITY_WEIGHT * similarity < _MIN_ADJACENT_SCORE

    def _predict_mouth_offset(self) -> complex:
        return EYES_TO_MOUTH_UNITS + _MOUTH_PROTRUSION_UNITS * math.sin(self._yaw)

    def _locate_mouth(self, frame: VideoFrame, eyes: Pose) -> Pose:
        """Return the mouth's pose. Its offset from `eyes` is updated unless it is occluded."""
        poses = [eyes.apply_offset(self._eyes_to_mouth)]
        if not self._is_mouth_visible:
            poses = [poses[0].apply_offset(shift) for shift in (-5j, 0, 5j, 12j)]
            for stage in (COARSE, MEDIUM):
                aligned = MOUTH_ALIGNER.align_poses(frame, poses, (stage,))
                poses = [Pose(pose.origin, eyes.unit) for pose in aligned]
        features = MOUTH_ALIGNER.extract_features(frame, poses)
        logits = MOUTH_ALIGNER.compute_logits(features)
        mouth = MOUTH_ALIGNER.refine_poses(features, poses, MEDIUM)[logits.argmax()]
        offset, _ = eyes.compute_offset(mouth)
        excess = max(abs(offset - self._predict_mouth_offset()) - _FREE_MOUTH_DEVIATION_UNITS, 0)
        self._is_mouth_visible = logits.max() - excess**2 / 4 > _MIN_TRACKING_LOGIT
        if self._is_mouth_visible:
            self._eyes_to_mouth = offset
        return eyes.apply_offset(self._eyes_to_mouth)


class DetectorGuidedTracker(FaceTracker):
    """Tracks a face whose eyes are occluded or too small. Detections give its scale and roll."""

    def __init__(
        self, frame: VideoFrame, eyes: Pose, get_detected_poses: Callable[[], list[Pose]]
    ) -> None:
        super().__init__(frame, eyes)
        self._get_detected_poses = get_detected_poses

    def _align_pose(self, frames: list[VideoFrame], pose: Pose, match_score: float) -> Pose | None:
        predicted = [pose.apply_offset(-self._eyes_to_mouth)]
        detected = next((p for p in self._get_detected_poses() if p.overlaps_any(predicted)), None)
        if detected is None or match_score < _MIN_MATCH_SCORE:
            return None
        eyes = Pose(pose.origin, detected.unit).apply_offset(-self._eyes_to_mouth)
        return self._locate_mouth(frames[-1], eyes)


class CloseUpTracker(Tracker):
    is_close_up = True

    def __init__(self, frame: VideoFrame, mouth: Pose) -> None:
        # Speech changes a mouth too much to associate it by appearance, so all are equal.
        self.appearance = AppearanceDescriptor(np.ones(1), np.zeros(3))
        super().__init__(frame, mouth)

    def _estimate_motion(self, frame: VideoFrame, predicted: Pose) -> tuple[Pose, float]:
        is_visible = MOUTH_ALIGNER.score_poses(frame, [self.pose])[0] >= _MIN_TRACKING_LOGIT
        return self.pose, float(is_visible)

    def _align_pose(self, frames: list[VideoFrame], pose: Pose, match_score: float) -> Pose | None:
        poses = MOUTH_ALIGNER.align_poses(frames[-1], [pose], (MEDIUM,))
        features = MOUTH_ALIGNER.extract_features(frames[-1], poses)
        if MOUTH_ALIGNER.compute_logits(features)[0] < _MIN_TRACKING_LOGIT:
            return None
        return MOUTH_ALIGNER.refine_poses(features, poses, FINE)[0]
