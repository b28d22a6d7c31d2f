"""Face and mouth tracking, and lip contour estimation. See docs/lip-tracking.md."""

from talkprint.features.tracking.lips import LipContours, track_lips
from talkprint.features.tracking.scene import SceneTracker, follow_mouths
from talkprint.features.tracking.tracklets import MouthTracklet

__all__ = ["LipContours", "MouthTracklet", "SceneTracker", "follow_mouths", "track_lips"]
