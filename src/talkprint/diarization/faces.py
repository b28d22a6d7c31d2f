"""The video analysis: who is on screen, and how well each mouth matches the audio over time."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from talkprint.features import FaceTrack, FeatureChunk, synchrony
from talkprint.features.mouth_motion import measure_mouth_motion
from talkprint.features.streams import Stream
from talkprint.inference.front_ends import FACE_CROP_PIXELS
from talkprint.inference.protocols import FaceEmbedder
from talkprint.models.projections import l2_normalize

BIN_SECONDS = 0.2
MAX_CROP_COUNT = 3  # per face


@dataclass(frozen=True, kw_only=True)
class VideoConfig:
    same_face_cosine: float = 0.4
    """A new track joins the known face whose embedding has at least this cosine with its own."""
    different_face_cosine: float = 0.25
    """Below it, two faces are two people, and so are the speakers that they belong to."""
    motion_range: tuple[float, float] = (0.2, 1.0)
    """The mouth motion of a still face and of a speaking one."""
    still_llr_rate: float = -6.0
    """The LLR per second that a face with a still mouth is the speaker."""
    visible_llr_rate: float = 4.0
    """The LLR per second for being on screen, times 1 minus the audio's reliability scale. It
    guides clustering in noise, and never attributes a face to a speaker."""
    max_llr_rate: float = 6.0
    """Per second. It bounds what a tracking error or a cut can add to a segment."""
    min_seed_llr: float = 1.0
    """A segment starts in the cluster of a face with this LLR."""
    min_owner_llr: float = 3.0
    """A face belongs to a speaker if its LLR over all their speech is above this."""
    min_turn_llr: float = -1.0
    """A turn gets the box of its speaker's face unless that face's LLR in it is below this."""


@dataclass(eq=False)
class Face:
    """One person on screen. Without a face embedder, each track is a face of its own."""

    embedding_sum: np.ndarray | None = None
    crops: list[tuple[float, bytes]] = field(default_factory=list)
    """The quality and the JPEG data of the best crops, best first."""
    boxes: list[Stream] = field(default_factory=list)
    scores: list[Stream] = field(default_factory=list)
    """(bins, offsets + 2): the synchrony LLR per offset, the motion LLR, the visible seconds."""
    co_visible: set[int] = field(default_factory=set)
    """The indices of the faces that share a frame with this one."""

    def decode_crops(self) -> np.ndarray:
        """Return the crops (N, 112, 112, 3), RGB uint8, best first."""
        crops = [
            cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
            for _, data in self.crops
        ]
        return np.array(crops, np.uint8).reshape(-1, FACE_CROP_PIXELS, FACE_CROP_PIXELS, 3)


class FaceCollector:
    """Joins face tracks across shot cuts, and keeps about 400 bytes a second of each."""

    def __init__(self, embedder: FaceEmbedder | None, config: VideoConfig) -> None:
        self._embedder, self._config = embedder, config
        self._face_indices: dict[int, int] = {}  # by track id
        self.faces: list[Face] = []

    def add(self, chunk: FeatureChunk) -> None:
        if not chunk.face_tracks:
            return
        mel = chunk.audio_streams.get("mel")
        audio = synchrony.embed_audio(mel) if mel else None
        visible: list[tuple[int, set[int]]] = []
        for track in sorted(chunk.face_tracks, key=lambda t: t.track_id not in self._face_indices):
            times = set(track.boxes.times.tolist())
            others = {index for index, other in visible if len(times & other) > 2}
            index = self._assign_face(track, others)
            visible.append((index, times))
            face = self.faces[index]
            for other_index in others - {index}:
                face.co_visible.add(other_index)
                self.faces[other_index].co_visible.add(index)
            face.boxes.append(track.boxes[_find_bin_starts(track.boxes.times)])
            face.scores.append(self._score_track(track, audio))

    def _assign_face(self, track: FaceTrack, excluded: set[int]) -> int:
        """Return the index of the track's face, and add the track's best crop to that face."""
        crops, embedding = track.streams.get("face_crops"), None
        if crops:
            qualities = track.streams["face_quality"].values
            crop = crops.values[qualities.argmax()]
            if self._embedder:
                embedding = l2_normalize(self._embedder.embed_face(crop))
        if track.track_id not in self._face_indices:
            self._face_indices[track.track_id] = self._find_face(embedding, excluded)
        face = self.faces[index := self._face_indices[track.track_id]]
        if embedding is not None:
            face.embedding_sum = embedding + (
                0 if face.embedding_sum is None else face.embedding_sum
            )
        if crops:
            data = cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))[1].tobytes()
            entry = float(qualities.max()), data
            face.crops = sorted([*face.crops, entry], reverse=True)[:MAX_CROP_COUNT]
        return index

    def _find_face(self, embedding: np.ndarray | None, excluded: set[int]) -> int:
        """Return the index of the most similar face, or of a new one."""
        cosine, best_index = max(
            (
                (l2_normalize(face.embedding_sum) @ embedding, index)
                for index, face in enumerate(self.faces)
                if embedding is not None
                and face.embedding_sum is not None
                and index not in excluded
            ),
            default=(-1, 0),
        )
        if cosine >= self._config.same_face_cosine:
            return best_index
        self.faces.append(Face())
        return len(self.faces) - 1

    def _score_track(self, track: FaceTrack, audio: Stream | None) -> Stream:
        """Return the track's part of `Face.scores`."""
        bins = np.unique(track.boxes.times // BIN_SECONDS)
        times = (bins + 0.5) * BIN_SECONDS
        values = np.zeros((len(bins), len(synchrony.OFFSETS_MS) + 2))
        values[:, -1] = BIN_SECONDS
        if mouth_frames := track.streams.get("mouth_frames"):
            motion, config = measure_mouth_motion(mouth_frames), self._config
            is_measured = np.abs(motion.times[motion.find_nearest(times)] - times) < BIN_SECONDS
            stillness = np.interp(motion.sample_at(times), config.motion_range, (1, 0))
            values[:, -2] = config.still_llr_rate * BIN_SECONDS * stillness * is_measured
            if audio:
                steps = synchrony.score_steps(synchrony.embed_mouth(mouth_frames), audio)
                rows = Stream(times, values).find_nearest(steps.times)
                np.add.at(values[:, :-2], rows, steps.values)
        return Stream(times, values.astype(np.float16))


def _find_bin_starts(times: np.ndarray) -> np.ndarray:
    return np.unique(times // BIN_SECONDS, return_index=True)[1]
