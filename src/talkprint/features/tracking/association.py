"""Data association: gives the tracks of one face the same id."""

from collections import deque
from itertools import count
from typing import NamedTuple

from talkprint.features.tracking.appearance import AppearanceDescriptor
from talkprint.features.tracking.trackers import Tracker

_MIN_SIMILARITY = 0.72  # exceeded by under 1 % of pairs of people in one studio
_MAX_ENDED_TRACKS = 32


class _EndedTrack(NamedTuple):
    track_id: int
    end_time: float
    is_close_up: bool
    appearance: AppearanceDescriptor


class TrackIdAssigner:
    """Assigns an id when a tracker's first tracklet ends, since its first frame may be a blink."""

    def __init__(self) -> None:
        self._new_ids = count()
        self._active_ids: dict[Tracker, int] = {}
        self._ended_tracks: deque[_EndedTrack] = deque(maxlen=_MAX_ENDED_TRACKS)

    def assign_id(self, tracker: Tracker) -> int:
        """Return the tracker's id: that of the most similar ended track, or a new one."""
        if tracker not in self._active_ids:
            # Tracks that overlap in time are different faces, however similar.
            start_time = tracker.builder.times[0]
            excluded_ids = {t.track_id for t in self._ended_tracks if t.end_time >= start_time}
            excluded_ids.update(self._active_ids.values())
            candidates = [
                (track.appearance.compute_similarity(tracker.appearance), track.track_id)
                for track in self._ended_tracks
                if track.is_close_up == tracker.is_close_up and track.track_id not in excluded_ids
            ]
            similarity, track_id = max(candidates, default=(0.0, 0))
            is_known = similarity >= _MIN_SIMILARITY
            self._active_ids[tracker] = track_id if is_known else next(self._new_ids)
        return self._active_ids[tracker]

    def release_id(self, tracker: Tracker) -> None:
        """Make the id of an ended track available to a later track of the same face."""
        if tracker in self._active_ids:
            track_id, end_time = self._active_ids.pop(tracker), tracker.builder.times[-1]
            self._ended_tracks.append(
                _EndedTrack(track_id, end_time, tracker.is_close_up, tracker.appearance)
            )
