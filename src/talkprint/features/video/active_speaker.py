"""Active speaker detection: which of the tracked faces produces the audio."""

from collections.abc import Mapping, Sequence

import numpy as np

from talkprint.features.streams import Stream, compute_moving_average
from talkprint.features.synchrony import embed_audio, embed_mouth, pool_steps, score_steps
from talkprint.features.video.extractor import FaceTrack

MIN_LIP_SECONDS = 0.3
_MIN_RELATIVE_ACTIVITY = 1 / 3  # of the most active mouth's


def select_active_speaker(
    tracks: Sequence[FaceTrack], audio_streams: Mapping[str, Stream]
) -> FaceTrack | None:
    """Among the mouths that move, return the one most synchronous with the audio.

    Args:
        tracks: One per face.
        audio_streams: "speech" and "mel" over the same time. If absent, motion alone decides.

    Returns:
        None if no track has visible lips for MIN_LIP_SECONDS.
    """
    tracks = [track for track in tracks if track.lip_seconds >= MIN_LIP_SECONDS]
    if len(tracks) < 2:
        return next(iter(tracks), None)
    speech = audio_streams.get("speech")
    activities = [_measure_lip_activity(track.streams["lip_opening"], speech) for track in tracks]
    threshold = _MIN_RELATIVE_ACTIVITY * max(activities)
    moving = [t for t, activity in zip(tracks, activities, strict=True) if activity > threshold]
    if "mel" not in audio_streams or len(moving) < 2:
        return tracks[int(np.argmax(activities))]
    audio = embed_audio(audio_streams["mel"])
    mouths = (embed_mouth(track.streams["mouth_frames"]) for track in moving)
    return moving[int(np.argmax([pool_steps(score_steps(mouth, audio)).llr for mouth in mouths]))]


def _measure_lip_activity(opening: Stream, speech: Stream | None) -> float:
    """Return the sum of lip motion at the syllable rate. Motion without speech counts against."""
    band = compute_moving_average(opening.values, 3) - compute_moving_average(opening.values, 13)
    weights = 1 if speech is None else np.where(speech.sample_at(opening.times), 1, -0.5)
    return float((np.abs(band) * weights).sum())
