"""Whole-clip feature extraction: the audio and the active speaker's face, in one pass."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from talkprint.core.types import FailureCause, Modality, QualityMeasures
from talkprint.features.chunks import Events, extract_audio_features, extract_chunks, get_end_time
from talkprint.features.clip_features import ClipFeatures
from talkprint.features.config import DEFAULT_CONFIG, ExtractionConfig
from talkprint.features.precomputed import convert_feature_arrays
from talkprint.features.streams import Stream
from talkprint.features.video.active_speaker import MIN_LIP_SECONDS, select_active_speaker
from talkprint.features.video.extractor import FaceTrack, merge_face_tracks
from talkprint.features.video.face_crops import select_face_crops
from talkprint.media import ClipLike, FeatureArrays, Sound, VideoFrame, get_clip_name, read

MAX_IMAGE_COUNTS = {"mouth": 128, "face_crops": 48, "face_quality": 48}
"""The frames of each image stream that are kept per face, however long the clip is."""

# Freeing a block this large raises glibc's mmap threshold. Temporary arrays then reuse heap
# memory instead of mapping new pages, which saves 5 % of the extraction time.
np.empty(30 << 20, np.uint8)


def extract_features(
    clip: ClipLike,
    degrade: Callable[[Events], Events] = iter,
    *,
    audio: bool = True,
    video: bool = True,
    config: ExtractionConfig = DEFAULT_CONFIG,
) -> ClipFeatures:
    """Extract the features of a clip's audio and of its active speaker's face.

    Args:
        clip: A recording, or precomputed features.
        degrade: A filter for the decoded audio blocks and frames.
        audio: Whether to analyze the audio.
        video: Whether to analyze the video.
        config: The optional streams, the networks and the subsampling policy.

    Raises:
        ClipError: If `clip` cannot be decoded, or exceeds a limit.
    """
    if isinstance(clip, FeatureArrays):
        return convert_feature_arrays(get_clip_name(clip), clip.load())
    duration, has_video = 0.0, False
    tracks: tuple[FaceTrack, ...] = ()

    def read_events() -> Iterator[Sound | VideoFrame]:
        nonlocal duration
        for event in degrade(read(clip, audio=audio, video=video)):
            duration = max(duration, get_end_time(event))
            yield event

    def consume_chunks() -> Iterator[Sound]:
        """Accumulate the face tracks, and yield the audio so that its samples are not retained."""
        nonlocal tracks, has_video
        for chunk in extract_chunks(read_events(), config):
            tracks = tuple(map(_limit_images, merge_face_tracks(tracks + chunk.face_tracks)))
            has_video |= chunk.has_video
            yield from chunk.audio_blocks

    streams, quality, audio_failure = extract_audio_features(consume_chunks(), config)
    video_failure: FailureCause | None = FailureCause.NO_VIDEO_STREAM
    if has_video:
        video_streams, video_quality, video_failure = _select_video_features(tracks, streams)
        streams, quality = streams | video_streams, quality.merge(video_quality)
    failures = {
        Modality.AUDIO: audio_failure if audio else None,
        Modality.VIDEO: video_failure if video else None,
    }
    return ClipFeatures(
        name=get_clip_name(clip),
        duration=duration,
        streams=streams,
        quality=quality,
        failures={modality: cause for modality, cause in failures.items() if cause},
    )


def _limit_images(track: FaceTrack) -> FaceTrack:
    """Subsample the image streams uniformly in time, to at most MAX_IMAGE_COUNTS."""
    streams = dict(track.streams)
    for name, max_count in MAX_IMAGE_COUNTS.items():
        if (stream := streams.get(name)) and len(stream) > max_count:
            times = np.linspace(stream.times[0], stream.times[-1], max_count)
            streams[name] = stream[np.unique(stream.find_nearest(times))]
    return replace(track, streams=streams)


def _select_video_features(
    tracks: tuple[FaceTrack, ...], audio_streams: dict[str, Stream]
) -> tuple[dict[str, Stream], QualityMeasures, FailureCause | None]:
    """Return the active speaker's streams, their quality, and the cause if there are no lips."""
    if not tracks:
        return {}, QualityMeasures(face_count=0), FailureCause.NO_FACE
    speech = audio_streams.get("speech")
    if speaker := select_active_speaker(tracks, audio_streams):
        face_count = sum(track.lip_seconds >= MIN_LIP_SECONDS for track in tracks)
        quality = replace(speaker.quality, face_count=face_count)
        return {**speaker.streams, **_select_face_streams(speaker, speech)}, quality, None
    dominant = max(tracks, key=lambda track: track.eye_distances.values.sum())
    quality = QualityMeasures(face_count=len(tracks))
    return _select_face_streams(dominant, speech), quality, FailureCause.LIPS_NOT_VISIBLE


def _select_face_streams(track: FaceTrack, speech: Stream | None) -> dict[str, Stream]:
    """Prefer crops during speech: a prompt discards those outside its span."""
    if "face_crops" not in track.streams:
        return {}
    qualities = track.streams["face_quality"]
    indices = np.arange(len(qualities))
    if speech and (is_speech := speech.sample_at(qualities.times)).any():
        indices = indices[is_speech]
    indices = indices[select_face_crops(qualities[indices])]
    return {name: track.streams[name][indices] for name in ("face_crops", "face_quality")}
