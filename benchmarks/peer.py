"""The peer stack: CAM++, YuNet and SFace, combined directly.

Usage: python benchmarks/peer.py CLIP...
Embeds the clips on all cores, which is all of the stack's cost but the scoring.
"""

import sys
from functools import cache

import cv2
import numpy as np
from paths import MODELS

from talkprint.inference.front_ends import FRONT_ENDS
from talkprint.inference.networks import find_networks
from talkprint.media import Sound, read
from talkprint.models.projections import l2_normalize
from talkprint.workers import Workers

NETWORKS = find_networks(MODELS)


@cache
def load_face_models():
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    detector = cv2.FaceDetectorYN.create(str(NETWORKS.face_detector.file.path), "", (32, 32), 0.6)
    return detector, cv2.FaceRecognizerSF.create(str(NETWORKS.face_embedder.file.path), "")


def embed_frame(frame):
    """Return the embedding of the frame's first face, or None."""
    detector, recognizer = load_face_models()
    image = cv2.cvtColor(frame.rgb(), cv2.COLOR_RGB2BGR)
    detector.setInputSize(image.shape[1::-1])
    if (detections := detector.detect(image)[1]) is None:
        return None
    return l2_normalize(recognizer.feature(recognizer.alignCrop(image, detections[0]))[0])


def embed_events(events):
    """Return the embeddings of the whole "audio", and of the "video" at one frame a second.

    An embedding is None if the clip has no audio, or no face.
    """
    chunks, faces_by_second = [], {}
    for event in events:
        if isinstance(event, Sound):
            chunks.append(event.samples)
        elif int(event.time) not in faces_by_second:
            faces_by_second[int(event.time)] = embed_frame(event)
    embeddings = {"audio": None, "video": None}
    if chunks:
        filter_banks = FRONT_ENDS["3d-speaker"].compute_filter_banks(np.concatenate(chunks))
        embeddings["audio"] = l2_normalize(
            NETWORKS.speaker_embedder.embed_filter_banks(filter_banks)
        )
    if faces := [face for face in faces_by_second.values() if face is not None]:
        embeddings["video"] = l2_normalize(np.mean(faces, axis=0))
    return embeddings


def embed_clip(clip):
    return embed_events(read(clip))


if __name__ == "__main__":
    list(Workers(fork=sys.platform == "linux").map(embed_clip, sys.argv[1:], ""))
