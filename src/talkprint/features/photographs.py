"""The features of a photograph: one aligned face crop."""

from dataclasses import replace
from enum import StrEnum, auto

import numpy as np

from talkprint.core.types import FailureCause, Modality, QualityMeasures
from talkprint.errors import ClipError
from talkprint.features.chunks import extract_chunks, merge_chunks
from talkprint.features.clip_features import ClipFeatures
from talkprint.features.config import ExtractionConfig
from talkprint.inference.protocols import FaceDetector
from talkprint.media import ClipLike, VideoFrame, get_clip_name, read_image

# The tracker alternates between search scales, so it gets the image as a still video.
STILL_FRAME_TIMES = np.arange(0, 4, 0.2)
MAX_DETECTION_PIXELS = 640  # of the longer side
MAX_BYSTANDER_SCALE = 0.5
"""A second face may have up to this fraction of the subject's eye distance."""


class PhotographCause(StrEnum):
    NO_FACE_EMBEDDER = auto()
    SEVERAL_FACES = auto()


def extract_photograph_features(clip: ClipLike, config: ExtractionConfig) -> ClipFeatures:
    """Return the streams "face_crops" and "face_quality" of an image, with one frame each.

    Raises:
        ClipError: if `config` computes no face crops, or unless the image has one dominant face.
    """
    name = get_clip_name(clip)
    if "face_crops" not in config.streams:
        raise ClipError(
            f"{name}: a photograph requires a face network. Run `talkprint models download` "
            "and use a new gallery, or `talkprint rebuild` an existing one.",
            causes=[PhotographCause.NO_FACE_EMBEDDER],
        )
    image = read_image(clip)  # type: ignore[arg-type]
    frames = (replace(image, time=time) for time in STILL_FRAME_TIMES.tolist())
    tracks = merge_chunks(extract_chunks(frames, config)).face_tracks
    faces = [track for track in tracks if "face_crops" in track.streams and not track.is_mouth_crop]
    if not faces:
        raise ClipError(
            f"{name}: {FailureCause.NO_FACE.message}. Use a sharp, frontal photograph.",
            causes=[FailureCause.NO_FACE],
        )
    eye_distances = np.array([np.median(face.eye_distances.values) for face in faces])
    min_eye_distance = MAX_BYSTANDER_SCALE * eye_distances.max()
    face_count = (eye_distances > min_eye_distance).sum()
    if config.face_detector:  # it also finds faces that the tracker cannot follow
        detected_distances = _detect_eye_distances(image, config.face_detector)
        face_count = max(face_count, (detected_distances > min_eye_distance).sum())
    if face_count > 1:
        raise ClipError(
            f"{name}: the photograph has {face_count} faces. Crop it to one person.",
            causes=[PhotographCause.SEVERAL_FACES],
        )
    streams = faces[eye_distances.argmax()].streams
    best_index = streams["face_quality"].values.argmax(keepdims=True)
    return ClipFeatures(
        name=name,
        duration=0.0,
        streams={key: streams[key][best_index] for key in ("face_crops", "face_quality")},
        quality=QualityMeasures(face_count=1, eye_distance_pixels=float(eye_distances.max())),
        failures={
            Modality.AUDIO: FailureCause.NO_AUDIO_STREAM,
            Modality.VIDEO: FailureCause.LIPS_NOT_VISIBLE,
        },
    )


def _detect_eye_distances(image: VideoFrame, detector: FaceDetector) -> np.ndarray:
    """Return (N,): the distance between each face's eye centers, in pixels of `image`."""
    scale = max(1, max(image.width, image.height) / MAX_DETECTION_PIXELS)
    size = max(1, round(image.width / scale)), max(1, round(image.height / scale))
    landmarks, _ = detector.detect_faces(image.crop(scale * np.eye(2, 3), size))
    return scale * np.abs(landmarks[:, 1] - landmarks[:, 0])
