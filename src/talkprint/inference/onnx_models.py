"""Implementations of the network protocols for ONNX files. Each method raises ModelError."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from talkprint.inference.front_ends import FACE_CROP_PIXELS, FRONT_ENDS, MEL_BAND_COUNT
from talkprint.inference.runtime import ModelFile
from talkprint.inference.specs import Task, find_spec

MIN_FACE_CONFIDENCE = 0.85  # below it YuNet detects a mouth as a face; OpenCV's default is 0.9
MAX_SEGMENT_FRAMES = 800  # longer speech is embedded in segments, which bounds the memory
POWERSET_CLASS_COUNT = 7
_MAX_OUTPUT = 1e15  # a sum of squares still fits float32

_dimensions: dict[str, int] = {}  # of each file's first embedding, by hash


@dataclass(frozen=True)
class OnnxModel:
    file: ModelFile

    @property
    def fingerprint(self) -> str:
        return self.file.sha256

    def _run_session(self, batch: np.ndarray) -> np.ndarray:
        session = self.file.get_session()
        with self.file.translate_errors():
            return session.run(None, {session.get_inputs()[0].name: batch})[0]

    def _validate_embedding(self, output: np.ndarray) -> np.ndarray:
        with self.file.translate_errors():
            if not (output.size and (np.abs(output) < _MAX_OUTPUT).all()):
                raise ValueError("its output is empty, huge or not a number")
            if output.size != (dimension := _dimensions.setdefault(self.fingerprint, output.size)):
                raise ValueError(f"its output size changed from {dimension} to {output.size}")
        return output.ravel().astype(np.float64)


@dataclass(frozen=True)
class OnnxSpeakerEmbedder(OnnxModel):
    front_end: str = "3d-speaker"
    """A key of `FRONT_ENDS`. An ONNX file does not state it."""

    def embed_audio(self, samples: np.ndarray) -> np.ndarray:
        filter_banks = FRONT_ENDS[self.front_end].compute_filter_banks(samples)
        segments = np.array_split(filter_banks, -(-len(filter_banks) // MAX_SEGMENT_FRAMES))
        embeddings = np.array([self.embed_filter_banks(segment) for segment in segments])
        return (embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-9)).mean(0)

    def embed_filter_banks(self, filter_banks: np.ndarray) -> np.ndarray:
        """Return the embedding (D,) of (T, 80), in a batch of one so that no padding changes it."""
        output = self._run_session((filter_banks - filter_banks.mean(axis=0))[None])
        return self._validate_embedding(output)


class OnnxFaceEmbedder(OnnxModel):
    def embed_face(self, face_crop: np.ndarray) -> np.ndarray:
        with self.file.translate_errors():
            model = _create_opencv_model(self.file, Task.FACE_EMBEDDING, threading.get_ident())
            output = model.feature(cv2.cvtColor(face_crop, cv2.COLOR_RGB2BGR))
        return self._validate_embedding(output)


class OnnxFaceDetector(OnnxModel):
    def detect_faces(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self.file.translate_errors():
            model = _create_opencv_model(self.file, Task.FACE_DETECTION, threading.get_ident())
            model.setInputSize(rgb.shape[1::-1])
            detections = model.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
        rows = np.empty((0, 15)) if detections is None else detections.astype(float)
        rows = rows[(np.abs(rows) < _MAX_OUTPUT).all(axis=1)]
        return rows[:, 4:14:2] + 1j * rows[:, 5:14:2], rows[:, 14]


class OnnxSegmenter(OnnxModel):
    def segment_windows(self, windows: np.ndarray) -> np.ndarray:
        output = self._run_session(windows[:, None].astype(np.float32))
        with self.file.translate_errors():
            if output.shape[::2] != (len(windows), POWERSET_CLASS_COUNT) or np.isnan(output).any():
                raise ValueError(f"its output, of shape {output.shape}, is not log-probabilities")
        return output


def load_model(file: ModelFile, task: Task, front_end: str | None = None) -> OnnxModel:
    """Wrap a file for its task. `front_end` defaults to that of the file's spec."""
    if task is Task.SPEAKER_EMBEDDING:
        spec = find_spec(file.sha256)
        front_end = front_end or (spec.front_end if spec else None)
        return OnnxSpeakerEmbedder(file, front_end) if front_end else OnnxSpeakerEmbedder(file)
    return {
        Task.FACE_EMBEDDING: OnnxFaceEmbedder,
        Task.FACE_DETECTION: OnnxFaceDetector,
        Task.SEGMENTATION: OnnxSegmenter,
    }[task](file)


def detect_task(file: ModelFile) -> Task | None:
    """Return the task that the file's input and output shapes imply, or None if none does."""
    session = file.get_session()
    with file.translate_errors():  # a damaged node name is not UTF-8
        inputs = [node.shape for node in session.get_inputs()]
        outputs = {node.name: node.shape for node in session.get_outputs()}
    if len(inputs) == 1 and {"cls_8", "obj_8", "kps_8"} <= outputs.keys():
        return Task.FACE_DETECTION
    match inputs, list(outputs.values()):
        case [[_, frames, bands]], [[_, _]] if bands == MEL_BAND_COUNT:
            return None if isinstance(frames, int) else Task.SPEAKER_EMBEDDING
        case [[_, 3, height, width]], [[_, _]] if height == width == FACE_CROP_PIXELS:
            return Task.FACE_EMBEDDING
        case [[_, 1, _]], [[_, _, class_count]] if class_count == POWERSET_CLASS_COUNT:
            return Task.SEGMENTATION
    return None


@lru_cache(maxsize=256)
def _create_opencv_model(file: ModelFile, task: Task, thread_id: int) -> Any:
    """OpenCV's networks keep state while they run, so each thread has its own."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    if task is Task.FACE_DETECTION:
        return cv2.FaceDetectorYN.create(str(file.path), "", (32, 32), MIN_FACE_CONFIDENCE)
    return cv2.FaceRecognizerSF.create(str(file.path), "")
