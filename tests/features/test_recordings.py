"""Video as it comes from ordinary cameras, editors and calls."""

import cv2
import numpy as np
import pytest

from talkprint import Clip
from talkprint.core.types import FailureCause, Modality
from talkprint.features import ExtractionConfig, extract_chunks, extract_features, merge_chunks
from talkprint.features.tracking.views import SEARCH_VIEWS
from talkprint.media import VideoFrame, read
from talkprint.synthetic import SyntheticSpeaker

CONFIG = ExtractionConfig(streams=frozenset({"face_crops"}))


def load_frames(path, frame_count=40):
    frames = zip(range(frame_count), read(path, audio=False), strict=False)
    return np.array([frame.rgb() for _, frame in frames])


def resize_frames(frames, x_scale, y_scale):
    return np.array([cv2.resize(f, None, None, x_scale, y_scale, cv2.INTER_AREA) for f in frames])


def extract_video(frames):
    return extract_features(Clip(frames=np.ascontiguousarray(frames), frame_rate=25), config=CONFIG)


def extract_tracks(frames):
    events = read(Clip(frames=frames, frame_rate=25))
    return merge_chunks(extract_chunks(events, CONFIG)).face_tracks


def correlate_images(actual, expected, name):
    means = [features.streams[name].values.mean(0).ravel() for features in (actual, expected)]
    return np.corrcoef(means)[0, 1]


@pytest.fixture(scope="module", params=["synthetic", "deepfake-timit"])
def frames(request):
    if request.param == "synthetic":
        return SyntheticSpeaker(1).synthesize_clip("one two three", 0).frames[:40]
    return load_frames(request.getfixturevalue("data_directory") / "deepfake-timit/faks0/sx223.avi")


@pytest.fixture(scope="module")
def expected(frames):
    return extract_video(frames)


@pytest.mark.parametrize("view", SEARCH_VIEWS)
def test_view_matches_numpy(view):
    pixels = np.add.outer(3 * np.arange(20), 5 * np.arange(32)).astype(np.uint8)
    actual = view.transform_frame(VideoFrame.from_array(0, pixels)).rgb()[..., 0]
    expected = cv2.resize(np.rot90(pixels, view.quarter_turns), None, fx=view.stretch, fy=1)
    np.testing.assert_allclose(actual, expected, atol=1)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_video_gives_upright_features(frames, expected, quarter_turns):
    actual = extract_video(np.rot90(frames, quarter_turns, axes=(1, 2)))
    assert correlate_images(actual, expected, "mouth") > 0.97
    assert correlate_images(actual, expected, "face_crops") > 0.97
    # Contours are in the coordinates of the rotated frame.
    x, y = expected.streams["lip_contour"].values.mean((0, 1)).round().astype(int)
    marker = np.zeros(frames.shape[1:3])
    marker[y, x] = 1
    [expected_center] = np.argwhere(np.rot90(marker, quarter_turns))
    center = actual.streams["lip_contour"].values.mean((0, 1))
    assert center[::-1] == pytest.approx(expected_center, abs=3)


@pytest.mark.parametrize("scales", [(0.5, 1), (1, 0.5)])
def test_squeezed_video_gives_undistorted_features(frames, expected, scales):
    actual = extract_video(resize_frames(frames, *scales))
    assert correlate_images(actual, expected, "mouth") > 0.9
    assert correlate_images(actual, expected, "face_crops") > 0.9
    centers = [f.streams["lip_contour"].values.mean((0, 1)) for f in (actual, expected)]
    assert centers[0] == pytest.approx(centers[1] * scales, abs=3)


def test_gray_and_mirrored_video_give_same_lip_motion(frames, expected):
    gray = frames.mean(3).astype(np.uint8)
    for variant in (gray, frames[:, :, ::-1]):
        openings = [f.streams["lip_opening"].values for f in (extract_video(variant), expected)]
        assert np.corrcoef(openings)[0, 1] > 0.85


@pytest.mark.parametrize("level", [0, 255])
def test_blank_and_faded_frames_are_ignored(frames, expected, level):
    opacity = np.r_[np.zeros(30), np.linspace(0, 1, 18), np.ones(40), np.linspace(1, 0, 18)]
    padded = np.concatenate([frames[[0] * 48], frames, frames[[-1] * 18]])
    faded = level + opacity[:, None, None, None] * (padded.astype(np.float32) - level)
    actual = extract_video(faded.astype(np.uint8))
    assert actual.quality.face_count == 1
    assert actual.quality.lip_seconds >= expected.quality.lip_seconds - 0.3
    for name in ("mouth", "face_crops"):
        assert opacity[np.rint(25 * actual.streams[name].times).astype(int)].min() > 0.45


def test_blank_video_has_no_face():
    features = extract_video(np.full((30, 48, 64, 3), 16, np.uint8))
    assert features.failures[Modality.VIDEO] is FailureCause.NO_FACE


def test_single_frame_gives_face_crop(frames):
    assert extract_video(frames[:1]).streams["face_crops"].values.shape == (1, 112, 112, 3)


def test_face_quality_falls_with_blur_and_size(frames, expected):
    best = expected.streams["face_quality"].values.max()
    assert 0.5 < best <= 1
    scale = 20 / expected.quality.eye_distance_pixels
    blurred = np.array([cv2.GaussianBlur(frame, (0, 0), 0.8 / scale) for frame in frames[:6]])
    for degraded in (blurred, resize_frames(frames[:6], scale, scale)):
        assert extract_video(degraded).streams["face_quality"].values.max() < 0.7 * best


@pytest.mark.parametrize("speaker_index", [0, 15])
def test_speaker_is_selected_among_16_tiles(data_directory, speaker_index):
    paths = sorted((data_directory / "deepfake-timit").glob("*/sa1.avi"))[:16]
    tiles = [resize_frames(load_frames(path, 1), 0.5, 0.5).repeat(40, 0) for path in paths]
    tiles[speaker_index] = resize_frames(load_frames(paths[speaker_index]), 0.5, 0.5)
    rows = [np.concatenate(tiles[start : start + 4], axis=2) for start in range(0, 16, 4)]
    features = extract_video(np.concatenate(rows, axis=1))
    assert features.quality.face_count == 16
    x, y = features.streams["lip_contour"].values.mean((0, 1)) // tiles[0].shape[2:0:-1]
    assert 4 * y + x == speaker_index


def test_each_shot_has_track_and_face_crop(data_directory):
    names = "faks0/sa1", "mdab0/sa1", "fcft0/sa1", "faks0/sa2"
    shots = [load_frames(data_directory / f"deepfake-timit/{name}.avi", 30) for name in names]
    tracks = extract_tracks(np.concatenate(shots))
    for name in ("lip_quality", "face_crops"):
        shot_indices = [set((25 * t.streams[name].times + 0.5) // 30) for t in tracks]
        assert shot_indices == [{0, 3}, {1}, {2}]


def test_near_profile_is_not_taken_for_close_up(data_directory):
    features = extract_features(
        data_directory / "wild-video/id00019/v91732-0.mkv", audio=False, config=CONFIG
    )
    assert features.quality.is_mouth_crop is False
    assert "face_crops" in features.streams


def test_lips_are_tracked_at_40_degrees_of_yaw(data_directory):
    features = extract_features(
        data_directory / "wild-video/id10001/v35030-1.mkv", audio=False, config=CONFIG
    )
    assert features.quality.face_count == 1
    assert features.quality.lip_seconds > 0.75 * features.duration
    assert features.streams["face_quality"].values.max() < 0.8
    # Points cluster on the far side, where an unregularized polynomial diverges.
    heights = np.ptp(features.streams["lip_contour"].values[..., 1], axis=1)
    assert heights.max() < 0.6 * features.quality.eye_distance_pixels


def test_turning_head_keeps_track_id(data_directory):
    features = extract_features(data_directory / "wild-video/id00019/v69830-1.mkv", audio=False)
    assert features.quality.lip_seconds > 0.9 * features.duration
