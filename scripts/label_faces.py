"""Labels video frames with the 468 3-D landmarks of MediaPipe Face Mesh.

The model is inside the wheels of mediapipe 0.10, which need an older Python:

    uv run --no-project --python 3.11 --with mediapipe==0.10.14 \\
        scripts/label_faces.py OUTPUT.npz VIDEO... [--step 20]

The output has one float32 array (frames, 468, 3) per video, keyed by the path as given: x, y and
depth in pixels. Frames that were skipped or show no face are NaN.
"""

import argparse

import cv2
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

LANDMARK_COUNT = 468


def label_video(path: str, face_mesh: FaceMesh, frame_step: int) -> np.ndarray:
    """Return the landmarks (frames, 468, 3) of one frame in every `frame_step`."""
    capture, landmarks = cv2.VideoCapture(path), []
    while capture.grab():
        points = np.full((LANDMARK_COUNT, 3), np.nan)
        if len(landmarks) % frame_step == frame_step // 2:
            rgb = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
            height, width, _ = rgb.shape
            if faces := face_mesh.process(rgb).multi_face_landmarks:
                points = np.array([(p.x, p.y, p.z) for p in faces[0].landmark])[:LANDMARK_COUNT]
                points *= width, height, width
        landmarks.append(points)
    return np.array(landmarks, np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output")
    parser.add_argument("videos", nargs="+")
    parser.add_argument("--step", type=int, default=20, help="label every Nth frame")
    options = parser.parse_args()
    with FaceMesh(static_image_mode=True, refine_landmarks=True) as face_mesh:
        labels = {path: label_video(path, face_mesh, options.step) for path in options.videos}
    np.savez_compressed(options.output, **labels)


if __name__ == "__main__":
    main()
