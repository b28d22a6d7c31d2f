"""Measures the lip tracker against landmarks model-labelled by MediaPipe Face Mesh.

python benchmarks/lip_tracker.py [SET...] [--every N] [--sheet worst.png]
python benchmarks/lip_tracker.py --labels LABELS.npz [--sheet worst.png]

The sets use lip-landmarks.npz. LABELS come from scripts/label_faces.py, and are reported by yaw.
"""

import argparse
import csv
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from paths import DATA
from threadpoolctl import threadpool_limits

from talkprint.features import extract_chunks, merge_chunks, select_active_speaker
from talkprint.features.tracking.lips import FACE_MESH_INDICES
from talkprint.features.tracking.pose import MOUTH_PATCH, Pose
from talkprint.media import VideoFrame, read

SETS = {
    "grid-1": ("grid", "1", "grid session 1 (training data)"),
    "grid-2": ("grid", "2", "grid session 2 (other clips of a training speaker)"),
    "single-clips": ("single-clips", "", "single-clips (its GRID clips are training data)"),
    "timit-1": ("deepfake-timit", "1", "deepfake-timit session 1 (GAN-swapped faces)"),
    "timit-2-3": ("deepfake-timit", "23", "deepfake-timit sessions 2-3 (GAN-swapped faces)"),
}
YAW_BINS_DEGREES = 0, 15, 30, 45, 90
SHEET_ROW_COUNT, SHEET_COLUMN_COUNT, SHEET_SCALE = 8, 6, 3


@dataclass
class ClipResult:
    """The labeled frames of a clip. Points are complex, and NaN where no lips were tracked."""

    contours: np.ndarray
    """(T, 20), of the active speaker."""
    labels: np.ndarray
    """(T, 22): the lips and the outer eye corners."""
    eye_distances: np.ndarray
    yaw_degrees: np.ndarray
    has_any_lips: np.ndarray
    """(T,): whether any track has lips."""
    cpu_ms_per_frame: float
    strip: np.ndarray

    @property
    def errors_percent(self) -> np.ndarray:
        """(T, 20): point-to-point distances, in percent of the eye distance."""
        return 100 * abs(self.contours - self.labels[:, :20]) / self.eye_distances[:, None]

    def correlate_distance(self, first: int, second: int) -> float:
        """Return the correlation of tracked and labeled distances between two points."""
        tracked = np.isfinite(self.contours[:, 0])
        distances = [
            abs(p[tracked, first] - p[tracked, second]) for p in (self.contours, self.labels)
        ]
        return np.corrcoef(distances)[0, 1] if tracked.sum() > 2 else np.nan


def list_clips(set_name: str) -> list[str]:
    corpus, sessions, _ = SETS[set_name]
    if not sessions:
        return [f"{corpus}/{path.name}" for path in sorted((DATA / corpus).iterdir())]
    with (DATA / corpus / "manifest.csv").open() as file:
        rows = csv.DictReader(file)
        return [f"{corpus}/{row['path']}" for row in rows if row["session"] in sessions]


def measure_clip(path: str, landmarks: np.ndarray) -> ClipResult:
    """Track one clip, given its `landmarks` (frames, 22, 2 or 3), NaN where unlabeled."""
    frames = list(read(DATA / path, audio=False))
    start_time = time.process_time()
    tracks = merge_chunks(extract_chunks(frames)).face_tracks
    speaker = select_active_speaker(tracks, {})
    cpu_ms_per_frame = 1000 * (time.process_time() - start_time) / len(frames)
    indices = np.flatnonzero(np.isfinite(landmarks[: len(frames)]).all((1, 2)))
    frames, landmarks = [frames[i] for i in indices], landmarks[indices].astype(float)
    times = np.array([frame.time for frame in frames])
    contours = np.full((len(frames), 20), np.nan, complex)
    if speaker:
        stream = speaker.streams["lip_contour"]
        is_tracked = np.isin(times, stream.times)
        contours[is_tracked] = stream.sample_at(times[is_tracked]) @ (1, 1j)
    lip_times = [
        t for track in tracks if track.lip_seconds for t in track.streams["lip_quality"].times
    ]
    axes, labels = landmarks[:, 21] - landmarks[:, 20], landmarks[..., :2] @ (1, 1j)
    eye_distances = np.linalg.norm(axes, axis=1)
    yaw_degrees = np.degrees(np.arcsin(np.linalg.norm(axes[:, 2:], axis=1) / eye_distances))
    strip = draw_strip(frames, contours, labels, eye_distances)
    has_any_lips = np.isin(times, lip_times)
    return ClipResult(
        contours, labels, eye_distances, yaw_degrees, has_any_lips, cpu_ms_per_frame, strip
    )


def draw_strip(
    frames: list[VideoFrame], contours: np.ndarray, labels: np.ndarray, eye_distances: np.ndarray
) -> np.ndarray:
    """Return a row of BGR mouth images, with the contours in green and the labels in blue."""
    tiles = []
    for index in np.linspace(0, len(frames) - 1, SHEET_COLUMN_COUNT).astype(int):
        pose = Pose(labels[index, :12].mean(), eye_distances[index] / 56)
        patch = MOUTH_PATCH.crop_frame(frames[index], pose)[..., ::-1]
        tile = cv2.resize(patch, None, fx=SHEET_SCALE, fy=SHEET_SCALE)
        points = (np.r_[contours[index], labels[index, :12]] - pose.origin) / pose.unit
        points = np.nan_to_num(SHEET_SCALE * (points - MOUTH_PATCH.corner) + 1 + 1j)
        outer, inner, labeled = np.split(
            points.view(float).reshape(-1, 2).round().astype(np.int32), [12, 20]
        )
        cv2.polylines(tile, [outer, inner], True, (0, 255, 0))
        for point in labeled.tolist():
            cv2.circle(tile, point, 1, (255, 80, 0), cv2.FILLED)
        tiles.append(tile)
    return np.hstack(tiles)


def compute_outer_error(result: ClipResult) -> float:
    errors = result.errors_percent[:, :12].mean(1)
    return np.nanmedian(errors) if np.isfinite(errors).any() else np.inf


def print_clip_report(title: str, results: list[ClipResult]) -> None:
    tracked = [result for result in results if np.isfinite(result.contours).any()]
    print(f"\n{title}: lips in {len(tracked)} of {len(results)} clips")
    measures = {
        "outer error %": compute_outer_error,
        "inner error %": lambda r: np.nanmedian(r.errors_percent[:, 12:].mean(1)),
        "height correlation": lambda r: r.correlate_distance(3, 9),
        "opening correlation": lambda r: r.correlate_distance(14, 18),
        "width correlation": lambda r: r.correlate_distance(0, 6),
        "frames with lips %": lambda r: 100 * np.isfinite(r.contours[:, 0]).mean(),
        "CPU ms per frame": lambda r: r.cpu_ms_per_frame,
    }
    print(f"{'per clip':22}{'median':>8}{'minimum':>8}{'maximum':>8}")
    for name, measure in measures.items():
        values = np.nanpercentile([measure(result) for result in tracked], [50, 0, 100])
        print(f"{name:22}" + "".join(f"{value:8.2f}" for value in values))


def print_yaw_report(results: list[ClipResult]) -> None:
    yaw = np.concatenate([result.yaw_degrees for result in results])
    errors = np.concatenate([result.errors_percent[:, :12].mean(1) for result in results])
    has_any_lips = np.concatenate([result.has_any_lips for result in results])
    print(f"{'yaw':>8}{'frames':>8}{'speaker %':>11}{'any track %':>13}{'outer error %':>15}")
    for low, high in [*pairwise(YAW_BINS_DEGREES), (0, 90)]:
        in_bin = (low <= yaw) & (yaw < high)
        if len(tracked := errors[in_bin & np.isfinite(errors)]):
            print(
                f"{low:>5}-{high}{in_bin.sum():8}{100 * len(tracked) / in_bin.sum():11.1f}"
                f"{100 * has_any_lips[in_bin].mean():13.1f}{np.median(tracked):15.2f}"
            )


def load_sets(
    set_names: Iterable[str], label_path: str | None
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield each set's title, and its landmarks by clip."""
    if label_path:
        corpora = defaultdict(dict)
        for path, meshes in np.load(label_path).items():
            if np.isfinite(meshes).any():
                corpora[path.split("/")[0]][path] = meshes[:, FACE_MESH_INDICES]
        yield from corpora.items()
    else:
        landmarks = np.load(DATA / "lip-landmarks.npz")
        for name in set_names:
            yield SETS[name][2], {path: landmarks[path] for path in list_clips(name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"any of {', '.join(SETS)}")
    parser.add_argument("--labels", help="3-D landmarks to use instead of the sets")
    parser.add_argument("--every", type=int, default=1, help="use every Nth clip")
    parser.add_argument("--sheet", help="save an image of the clips with the largest errors")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    all_results = []
    for title, clips in load_sets(options.sets or SETS, options.labels):
        results = [measure_clip(*item) for item in list(clips.items())[:: options.every]]
        print_clip_report(title, results)
        if options.labels:
            print_yaw_report(results)
        all_results += results
    if options.sheet:
        worst = sorted(all_results, key=compute_outer_error)[-SHEET_ROW_COUNT:]
        cv2.imwrite(options.sheet, np.vstack([result.strip for result in worst]))


if __name__ == "__main__":
    main()
