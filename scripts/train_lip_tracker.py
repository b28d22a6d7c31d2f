"""Trains the weights of the face and lip tracker.

Usage: python scripts/train_lip_tracker.py LABELS.npz... [--data DIRECTORY]

LABELS come from label_faces.py; docs/lip-tracking.md has the commands. The videos are nearly
frontal, so other poses are rendered from the depth of the landmarks.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import face_augmentation as augmentation
import numpy as np
from scipy.interpolate import griddata
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor

from talkprint.features.tracking.alignment import (
    COARSE,
    EYE_ALIGNER,
    FINE,
    MEDIUM,
    MOUTH_ALIGNER,
    WEIGHTS_PATH,
    Aligner,
    compute_hog,
)
from talkprint.features.tracking.lips import CENTER_POINT_INDICES, FACE_MESH_INDICES
from talkprint.features.tracking.pose import EYE_DISTANCE_UNITS, MOUTH_WIDTH_UNITS, Pose, Window
from talkprint.media import read

MIRRORED_INDICES = [6, 5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 16, 15, 14, 13, 12, 19, 18, 17, 21, 20]
HEAD_PIXELS = 160
HEAD_WINDOW = Window(-79.5 - 59.5j, 1.0, (HEAD_PIXELS, HEAD_PIXELS))
FRONTAL_VIEW_COUNT, ROTATED_VIEW_COUNT = 3, 4  # per labeled frame
MAX_YAW_DEGREES, PITCH_SIGMA_DEGREES = 55, 10
# Standard deviations of the error that each stage corrects: shift in units, log scale, roll.
POSE_ERRORS = {
    EYE_ALIGNER: [(6, 0.15, 0.17), (2.2, 0.06, 0.07), (1, 0.03, 0.03)],
    MOUTH_ALIGNER: [(4.5, 0.2, 0.1), (2.2, 0.1, 0.05), (1.2, 0.05, 0.03)],
}
LIP_POSE_ERROR = 1.6, 0.13, 0.03
# Hard negatives, as offsets from the eye pose: each eye, the nose, the mouth and the chin.
NEGATIVE_OFFSETS = [(-19 - 2j, -0.3), (19 - 2j, -0.3), (27j, 0), (27j, -1.1), (44j, -0.5), (62j, 0)]

type Weights = dict[str, np.ndarray]
type Dataset = dict[str, np.ndarray]


class Head(NamedTuple):
    """A labeled frame, cropped by HEAD_WINDOW."""

    rgb: np.ndarray
    depth: np.ndarray
    mask: np.ndarray
    """From 0 outside the face to 1 inside."""
    landmarks: np.ndarray
    """(22, 3), in the order of FACE_MESH_INDICES."""
    mouth_scale: float
    """The median mouth width in the video, over MOUTH_WIDTH_UNITS."""


class View(NamedTuple):
    """One augmented rendering of a Head."""

    image: np.ndarray
    points: np.ndarray
    """(22,) complex."""
    yaw: float
    mouth_scale: float

    def get_pose(self, aligner: Aligner, points: np.ndarray) -> Pose:
        """Return the target pose of `points`. Its scale is corrected for foreshortening."""
        if aligner is EYE_ALIGNER:
            unit = (points[21] - points[20]) / np.cos(self.yaw) / EYE_DISTANCE_UNITS
            return Pose(points[20:].mean(), unit)
        # The eyes are outside the mouth's window, where a warp is meaningless.
        change = (points[6] - points[0]) / (self.points[6] - self.points[0])
        unit = self.get_pose(EYE_ALIGNER, self.points).unit * self.mouth_scale * change
        return Pose(points[CENTER_POINT_INDICES].mean(), unit)


def load_heads(label_paths: Iterable[Path], data_directory: Path) -> Iterator[Head]:
    for label_path in label_paths:
        with np.load(label_path) as labels:
            for video_path, meshes in labels.items():
                frames = read(data_directory / video_path, audio=False)
                widths, eye_distances = (
                    np.linalg.norm(meshes[:, a] - meshes[:, b], axis=1)
                    for a, b in ((61, 291), (33, 263))
                )
                for frame, mesh, eye_distance in zip(frames, meshes, eye_distances, strict=False):
                    if np.isnan(eye_distance):
                        continue
                    points = mesh[:, :2] @ (1, 1j)
                    axis = points[263] - points[33]
                    unit = axis / abs(axis) * eye_distance / EYE_DISTANCE_UNITS
                    pose = Pose(points[[33, 263]].mean(), unit)
                    points = (points - pose.origin) / unit - HEAD_WINDOW.corner
                    depths = (mesh[:, 2] - mesh[[33, 263], 2].mean()) / abs(unit)
                    width = EYE_DISTANCE_UNITS * np.nanmedian(widths / eye_distances)
                    rgb = HEAD_WINDOW.crop_frame(frame, pose)
                    yield build_head(rgb, np.c_[points.real, points.imag, depths], width)


def build_head(rgb: np.ndarray, mesh: np.ndarray, mouth_width_units: float) -> Head:
    """Interpolate the depth of `mesh` (468, 3), and extend it to a rounded head around it."""
    hull = mesh[cv2.convexHull(mesh[:, :2].astype(np.float32), returnPoints=False)[:, 0]]
    center = hull.mean(0) * (1, 1, 0)
    rings = [center + (hull - center) * (s, s, 1) + (0, 0, d) for s, d in ((1.2, 22), (4, 30))]
    vertices = np.vstack([mesh, *rings])
    samples = np.mgrid[: HEAD_PIXELS // 2, : HEAD_PIXELS // 2][::-1] * 2 + 0.5
    depth = griddata(vertices[:, :2], vertices[:, 2], tuple(samples), fill_value=50)
    mask = cv2.fillConvexPoly(np.zeros(HEAD_WINDOW.size), hull[:, :2].astype(np.int32), 1)
    mask = cv2.blur(cv2.dilate(mask, np.ones((7, 7))), (3, 3)).astype(np.float32)
    depth = cv2.resize(depth, HEAD_WINDOW.size)
    return Head(rgb, depth, mask, mesh[FACE_MESH_INDICES], mouth_width_units / MOUTH_WIDTH_UNITS)


def render_view(head: Head, rng: np.random.Generator, *, rotate: bool) -> View:
    image, landmarks = augmentation.convert_to_gray(head.rgb, rng), head.landmarks
    if rng.random() < 0.4:
        background = cv2.resize(augmentation.render_clutter((64, 64), rng), HEAD_WINDOW.size)
        image += (1 - head.mask) * (background * rng.uniform(0.2, 1.4) - image)
    if rotate:
        yaw, pitch = rng.uniform(-1, 1) * MAX_YAW_DEGREES, rng.normal(0, PITCH_SIGMA_DEGREES)
        angles = np.radians([yaw, pitch]).tolist()
        image, landmarks = augmentation.rotate_head(image, head.depth, landmarks, *angles)
    axis = landmarks[21] - landmarks[20]
    points, yaw = landmarks[:, :2] @ (1, 1j), np.arcsin(axis[2] / np.linalg.norm(axis))
    if rng.random() < 0.5:
        image, points, yaw = image[:, ::-1], HEAD_PIXELS - 1 - points[MIRRORED_INDICES].conj(), -yaw
    if rng.random() < 0.5:
        image = augmentation.compress_image(image, rng)
    return View(np.ascontiguousarray(image), points, yaw, head.mouth_scale)


def sample_positive(
    view: View, aligner: Aligner, error: tuple[float, float, float], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a misaligned window and its targets: offset (4), yaw, log aspect, lip points (40)."""
    x, y, log_scale, roll = rng.normal(size=4) * (error[0], *error)
    pose = view.get_pose(aligner, view.points).apply_offset(complex(x, y), complex(log_scale, roll))
    is_anamorphic = aligner is EYE_ALIGNER and rng.random() < 0.15
    log_aspect = rng.uniform(-0.45, 0.45) if is_anamorphic else rng.normal(0, 0.09)
    window, points = augmentation.warp_window(
        view.image, view.points, pose, aligner.window, log_aspect, rng
    )
    grid = aligner.window.build_grid()
    if rng.random() < 0.2:
        window = augmentation.add_beard(window, grid, points[:12], rng)
    if aligner is EYE_ALIGNER and rng.random() < 0.2:
        window = augmentation.occlude_eyes(window, grid, points[20:], rng)
    elif aligner is EYE_ALIGNER and rng.random() < 0.15:
        window = augmentation.occlude_mouth(window, grid, points[:12], rng)
    offset = np.array(Pose(0j, 1 + 0j).compute_offset(view.get_pose(aligner, points)))
    targets = np.r_[offset.view(float), view.yaw, log_aspect, points[:20].view(float)]
    return augment_window(window, aligner, rng), targets


def sample_negative(view: View, aligner: Aligner, rng: np.random.Generator) -> np.ndarray:
    """Return a window of clutter, of another part of the face, or of a face that is not upright."""
    eyes, kind = view.get_pose(EYE_ALIGNER, view.points), rng.integers(5)
    x, y, log_scale, roll = rng.normal(size=4) * (
        (30, 30, 0.6, 0.5) if kind < 2 else (3, 3, 0.4, 0.15)
    )
    pose = eyes.apply_offset(*NEGATIVE_OFFSETS[rng.integers(len(NEGATIVE_OFFSETS))])
    if kind == 4:
        pose = eyes.apply_offset(18j, 0.5j * np.pi * rng.choice([-1, 1, 2, 2]))
        pose, log_scale = pose.apply_offset(-1j * rng.uniform(0, 28)), log_scale / 3
    pose = pose.apply_offset(complex(x, y), complex(log_scale, roll))
    shift, _ = view.get_pose(aligner, view.points).compute_offset(pose)
    if (abs(shift) < 11 and kind != 4) or rng.random() < 0.3:
        window = augmentation.render_clutter(aligner.window.size, rng)
    else:
        window, _ = augmentation.warp_window(view.image, view.points, pose, aligner.window, 0, rng)
    return augment_window(window, aligner, rng)


def augment_window(window: np.ndarray, aligner: Aligner, rng: np.random.Generator) -> np.ndarray:
    window = augmentation.augment_lighting(window, rng)
    is_close_up = aligner is MOUTH_ALIGNER and rng.random() < 0.3
    return augmentation.replicate_margins(window, rng) if is_close_up else window


def build_dataset(heads: Iterable[Head], rng: np.random.Generator) -> Dataset:
    """Return the HOG features of each kind of window, and under NAME_targets their targets."""
    samplers = {
        f"{aligner.name}_{stage}": (aligner, error)
        for aligner, errors in POSE_ERRORS.items()
        for stage, error in enumerate(errors)
    } | {"lips": (MOUTH_ALIGNER, LIP_POSE_ERROR)}
    batches = defaultdict(list)
    for head in heads:
        rotations = [False] * FRONTAL_VIEW_COUNT + [True] * ROTATED_VIEW_COUNT
        views = [render_view(head, rng, rotate=rotate) for rotate in rotations]
        for name, (aligner, error) in samplers.items():
            samples = [sample_positive(view, aligner, error, rng) for view in views]
            windows, targets = map(np.array, zip(*samples, strict=True))
            batches[name].append(compute_hog(windows).astype(np.float16))
            batches[f"{name}_targets"].append(targets.astype(np.float32))
        for aligner in POSE_ERRORS:
            windows = np.array([sample_negative(view, aligner, rng) for view in views * 2])
            batches[f"{aligner.name}_negative"].append(compute_hog(windows).astype(np.float16))
    return {name: np.concatenate(arrays) for name, arrays in batches.items()}


def fit_regressor(name: str, features: np.ndarray, targets: np.ndarray) -> Weights:
    """Fit a ridge regression, and a perceptron on its residual. Return their sum as one network."""
    mean = features.mean(0)
    centered = features - mean
    ridge = Ridge(0.005 * len(features)).fit(centered, targets)
    residuals = targets - ridge.predict(centered)
    scale = residuals.std(0)
    network = MLPRegressor(
        hidden_layer_sizes=(64,), alpha=0.05, early_stopping=True, n_iter_no_change=2, tol=2e-3
    )
    network.set_params(random_state=0).fit(centered, residuals / scale)
    identity = np.eye(targets.shape[1])  # x = relu(x) - relu(-x)
    return {
        f"{name}_mean": mean,
        f"{name}_hidden": np.hstack([network.coefs_[0], ridge.coef_.T, -ridge.coef_.T]),
        f"{name}_hidden_bias": np.pad(network.intercepts_[0], (0, 2 * len(identity))),
        f"{name}_output": np.vstack([network.coefs_[1] * scale, identity, -identity]),
        f"{name}_output_bias": network.intercepts_[1] * scale + ridge.intercept_,
    }


def fit_classifier(name: str, positives: np.ndarray, negatives: np.ndarray) -> Weights:
    features = np.vstack([positives, negatives], dtype=np.float32)
    mean = features.mean(0)
    network = MLPClassifier((64,), alpha=0.02, early_stopping=True, n_iter_no_change=3, tol=5e-4)
    network.set_params(random_state=0).fit(
        features - mean, np.arange(len(features)) < len(positives)
    )
    return {
        f"{name}_mean": mean,
        f"{name}_hidden": network.coefs_[0],
        f"{name}_hidden_bias": network.intercepts_[0],
        f"{name}_output": network.coefs_[1],
        f"{name}_output_bias": network.intercepts_[1],
    }


def fit_weights(dataset: Dataset) -> Weights:
    def join_samples(*names: str) -> tuple[np.ndarray, np.ndarray]:
        features = np.vstack([dataset[name] for name in names], dtype=np.float32)
        return features, np.vstack([dataset[f"{name}_targets"] for name in names])

    weights: Weights = {}
    for name in (aligner.name for aligner in POSE_ERRORS):
        coarse, medium, fine = (f"{name}_{stage}" for stage in (COARSE, MEDIUM, FINE))
        for stage_names in ((coarse, medium), (medium, fine), (fine,)):
            features, targets = join_samples(*stage_names)
            weights |= fit_regressor(stage_names[0], features, targets[:, :4])
        positives, _ = join_samples(medium, fine)
        weights |= fit_classifier(f"{name}_classifier", positives, dataset[f"{name}_negative"])
    features, targets = join_samples("lips", f"mouth_{MEDIUM}", f"mouth_{FINE}")
    weights |= fit_regressor("lips", features, targets[:, 6:])
    features, targets = join_samples(f"eyes_{MEDIUM}", f"eyes_{FINE}")
    weights |= fit_regressor("view", features, targets[:, 4:6])
    features, targets = join_samples(f"eyes_{FINE}")
    weights["mean_face"] = np.polynomial.polynomial.polyfit(targets[:, 4], features, 3)
    return {name: array.astype(np.float16) for name, array in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", nargs="+", type=Path)
    parser.add_argument("--data", type=Path, default=".", help="base of the labels' video paths")
    options = parser.parse_args()
    dataset = build_dataset(load_heads(options.labels, options.data), np.random.default_rng(0))
    np.savez_compressed(WEIGHTS_PATH, **fit_weights(dataset))


if __name__ == "__main__":
    main()
