"""Lip contours, against synthetic lips and model-labelled recordings."""

import numpy as np
import pytest

from talkprint.features.tracking import follow_mouths, track_lips
from talkprint.features.tracking.alignment import compute_hog
from talkprint.features.tracking.lips import find_color_edges, fit_polynomials
from talkprint.media import read
from talkprint.synthetic import SyntheticSpeaker


@pytest.fixture(scope="module")
def patches():
    [tracklet] = follow_mouths(
        read(SyntheticSpeaker(1).synthesize_clip("one two three", 0), audio=False)
    )
    return tracklet.patches


def compute_heights(outer):
    return np.linalg.norm(outer[:, 9] - outer[:, 3], axis=1)


def test_fit_polynomials_matches_polyfit():
    rng = np.random.default_rng(0)
    positions, values, query_positions = (
        np.linspace(-1, 1, 9),
        rng.normal(size=(3, 9)),
        rng.uniform(-1, 1, 5),
    )
    expected = [np.polyval(np.polyfit(positions, row, 4), query_positions) for row in values]
    np.testing.assert_allclose(
        fit_polynomials(positions, values, 4, query_positions), expected, atol=5e-3
    )


def test_hog_is_independent_of_batch():
    windows = np.random.default_rng(0).integers(0, 256, (20, 32, 32), np.uint8)
    np.testing.assert_allclose(compute_hog(windows)[11], compute_hog(windows[11:12])[0], atol=1e-5)


@pytest.mark.parametrize("skin_color", [(230, 190, 170), (90, 60, 45), (220, 170, 40)])
def test_color_edges_correct_initial_rows_for_any_skin_color(skin_color):
    patches = np.full((4, 64, 64, 3), skin_color, np.uint8)
    patches[:, 25:37] = np.multiply(skin_color, (0.9, 0.65, 0.8))
    columns = np.tile(np.linspace(22, 42, 9), (4, 1))
    outer, inner = (
        np.broadcast_to(np.c_[rows], (4, 2, 9)) for rows in ([26.0, 38.0], [30.0, 30.0])
    )
    edges, weights = find_color_edges(patches, columns, outer, inner)
    np.testing.assert_allclose(edges.mean((0, 2)), [24.5, 36.5], atol=0.3)
    assert weights.min() == 1


@pytest.mark.parametrize(
    "color_matrix",
    [np.full((3, 3), 1 / 3), np.eye(3) / 6, np.diag([1, 0.9, 0.3])],
    ids=["gray", "dim", "cast"],
)
def test_contours_are_robust_to_illumination(patches, color_matrix):
    expected, actual = track_lips(patches), track_lips((patches @ color_matrix).astype(np.uint8))
    assert abs(actual.outer - expected.outer).mean() < 1
    assert np.corrcoef(compute_heights(expected.outer), compute_heights(actual.outer))[0, 1] > 0.9
    assert np.median(actual.quality) > 0.5


def test_occluded_mouth_has_low_quality(patches):
    occluded = patches.copy()
    occluded[10:20, 16:50] = (190, 140, 110)
    quality = track_lips(occluded).quality
    assert quality[10:20].max() < 0.1
    assert quality[20:].min() > 0.5


@pytest.mark.parametrize("frame_count", [0, 1, 600])
@pytest.mark.parametrize("level_count", [1, 256])
def test_black_and_noise_give_finite_contours_and_low_quality(frame_count, level_count):
    lips = track_lips(
        np.random.default_rng(0).integers(0, level_count, (frame_count, 64, 64, 3), np.uint8)
    )
    assert (lips.outer.shape, lips.inner.shape) == ((frame_count, 12, 2), (frame_count, 8, 2))
    assert np.isfinite(lips.outer).all() and np.isfinite(lips.inner).all()
    assert lips.quality.sum() <= 0.1 * frame_count


@pytest.mark.parametrize("speaker", ["fcft0", "mdab0", "mmdb1"])
def test_contours_match_labels_of_held_out_speakers(data_directory, speaker):
    path = f"deepfake-timit/{speaker}/sa1.avi"
    with np.load(data_directory / "lip-landmarks.npz") as landmarks:
        labels = landmarks[path].astype(float)
    [tracklet] = follow_mouths(read(data_directory / path, audio=False))
    outer = (
        track_lips(tracklet.patches).outer @ tracklet.patch_to_frame[..., :2].mT
        + tracklet.patch_to_frame[:, None, :, 2]
    )
    eye_distances = np.linalg.norm(labels[:, 21] - labels[:, 20], axis=1)
    assert np.median(np.linalg.norm(outer - labels[:, :12], axis=2).mean(1) / eye_distances) < 0.05
    assert np.corrcoef(compute_heights(outer), compute_heights(labels))[0, 1] > 0.8
