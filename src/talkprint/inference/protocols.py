"""The interfaces through which talkprint runs networks. Users may bring their own."""

from typing import Protocol

import numpy as np


class Model(Protocol):
    @property
    def fingerprint(self) -> str:
        """A stable identifier of the weights, such as their SHA-256. Galleries record it."""


class SpeakerEmbedder(Model, Protocol):
    def embed_audio(self, samples: np.ndarray) -> np.ndarray:
        """Return the embedding (D,) of 16 kHz mono speech (samples,) in [-1, 1]."""


class FaceEmbedder(Model, Protocol):
    def embed_face(self, face_crop: np.ndarray) -> np.ndarray:
        """Return the embedding (D,) of an aligned RGB uint8 face crop (112, 112, 3)."""


class FaceDetector(Model, Protocol):
    def detect_faces(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the landmarks (N, 5), as x + iy, and confidences (N,) of an image's faces.

        The landmarks are the eyes, the tip of the nose and the corners of the mouth.
        """


class Segmenter(Model, Protocol):
    def segment_windows(self, windows: np.ndarray) -> np.ndarray:
        """Return log-probabilities (N, T, 7) for 16 kHz mono windows (N, samples) of up to 10 s.

        The classes are no speaker, local speakers 1, 2 and 3, and the pairs 1+2, 1+3 and 2+3.
        """
