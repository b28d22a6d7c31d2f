"""Mouth tracking, on synthetic speakers and on real recordings."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2
import numpy as np
import pytest

from talkprint.features.tracking import follow_mouths, track_lips
from talkprint.features.tracking.pose import build_affine
from talkprint.media import VideoFrame, read
from talkprint.synthetic import SyntheticSpeaker


@cache
def render_frames(seed):
    frames = read(SyntheticSpeaker(seed).synthesize_clip("one two three", 0), audio=False)
    return [frame.rgb() for frame in frames][:32]


def track_frames(frames):
    return list(follow_mouths(VideoFrame.from_array(i / 25, f) for i, f in enumerate(frames)))


def get_mouth_poses(tracklet):
    return tracklet.patch_to_frame @ (32, 30, 1) @ (1, 1j), tracklet.patch_to_frame[:, :, 0] @ (
        1,
        1j,
    )


def warp_frames(size, scale, roll_degrees=0, sway_pixels=0):
    """Return speaker 1 in frames of `size`, with the expected mouth positions and units."""
    mouth, unit = get_mouth_poses(track_frames(render_frames(1))[0])
    similarity = scale * np.exp(1j * np.radians(roll_degrees))
    mouth_path = complex(size[0] / 2, size[1] * 0.6) + sway_pixels * np.sin(
        np.arange(len(mouth)) / 4
    )
    shifts = mouth_path - similarity * mouth.mean()
    frames = [
        cv2.warpAffine(
            frame, build_affine(shift, similarity), size, borderMode=cv2.BORDER_REPLICATE
        )
        for frame, shift in zip(render_frames(1), shifts, strict=True)
    ]
    return frames, shifts + similarity * mouth, similarity * unit


@pytest.mark.parametrize(
    ("size", "scale", "roll_degrees", "sway_pixels"),
    [
        ((320, 240), 0.8, 25, 0),
        ((320, 240), 0.8, -25, 0),
        ((320, 240), 0.8, 0, 25),
        ((1280, 720), 0.45, 0, 0),
        ((128, 96), 0.22, 0, 0),
        ((900, 1100), 6, 0, 0),
    ],
)
def test_pose_is_equivariant_to_similarity_transforms(size, scale, roll_degrees, sway_pixels):
    frames, expected_mouth, expected_unit = warp_frames(size, scale, roll_degrees, sway_pixels)
    [tracklet] = track_frames(frames)
    mouth, unit = get_mouth_poses(tracklet)
    assert tracklet.patches.shape == (32, 64, 64, 3)
    assert not tracklet.cropped
    assert np.median(abs((mouth - expected_mouth) / expected_unit)) < 2
    assert np.median(abs(np.log(unit / expected_unit))) < 0.05


def test_patches_equal_crops_at_their_affine():
    [tracklet] = track_frames(render_frames(1))
    expected = VideoFrame.from_array(0, render_frames(1)[9]).crop(
        tracklet.patch_to_frame[9], (64, 64)
    )
    assert abs(expected.astype(int) - tracklet.patches[9]).mean() < 3


@pytest.mark.parametrize("gray", [False, True])
def test_close_up_is_centered_on_lips(gray):
    frames, expected_mouth, expected_unit = warp_frames((80, 64), 1)
    [tracklet] = track_frames([cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) if gray else f for f in frames])
    mouth, unit = get_mouth_poses(tracklet)
    assert tracklet.cropped
    assert abs((mouth.mean() - expected_mouth.mean()) / expected_unit.mean()) < 3
    assert 0.8 < abs(unit.mean() / expected_unit.mean()) < 1.3


def test_track_id_changes_at_cut_and_is_restored_on_return():
    black_frames = [np.zeros_like(render_frames(1)[0])] * 8
    tracklets = track_frames(render_frames(1) + render_frames(7) + black_frames + render_frames(1))
    assert [tracklet.track_id for tracklet in tracklets] == [0, 1, 0]


def test_face_that_enters_later_is_tracked():
    first, second = render_frames(1), render_frames(7)
    left, right = (first + first[::-1]) * 2, [0 * second[0]] * 32 + second + second[::-1] + second
    tracklets = track_frames(map(np.hstack, zip(left, right, strict=True)))
    assert [tracklet.track_id for tracklet in tracklets] == [0, 1]
    assert [
        get_mouth_poses(tracklet)[0].real.mean() > first[0].shape[1] for tracklet in tracklets
    ] == [False, True]


def test_long_clip_gives_contiguous_tracklets():
    tracklets = track_frames((render_frames(1) + render_frames(1)[::-1]) * 7)
    assert [tracklet.track_id for tracklet in tracklets] == [0, 0, 0]
    assert max(np.ptp(tracklet.times) for tracklet in tracklets) <= 8
    np.testing.assert_allclose(
        np.concatenate([tracklet.times for tracklet in tracklets]), np.arange(448) / 25
    )


@pytest.mark.parametrize(
    "shape", [(0, 9, 9), (12, 1, 1), (12, 2, 900), (12, 24, 32), (12, 96, 128)]
)
def test_noise_and_black_frames_give_no_tracklet(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert track_frames(noise) == track_frames(0 * noise) == []


def test_tracking_is_thread_safe():
    [expected] = track_frames(render_frames(1))
    with ThreadPoolExecutor(3) as pool:
        for [tracklet] in pool.map(track_frames, [render_frames(1)] * 3):
            np.testing.assert_array_equal(tracklet.patches, expected.patches)


@pytest.mark.parametrize("name", ["phone-rotated.mov", "variable-rate-dark.mov"])
def test_lips_are_tracked_in_consumer_videos(data_directory, name):
    tracklets = follow_mouths(read(data_directory / "formats" / name, audio=False))
    assert sum((track_lips(tracklet.patches).quality > 0.5).sum() for tracklet in tracklets) >= 20


def test_video_without_face_gives_no_tracklet(data_directory):
    assert not list(
        follow_mouths(read(data_directory / "formats/chrome-no-duration.webm", audio=False))
    )


def test_small_gray_close_ups_are_tracked(data_directory):
    for path in sorted((data_directory / "avletters").glob("*.npz")):
        with np.load(path) as archive:
            [tracklet] = track_frames(archive["a1_mouth"])
        assert tracklet.cropped
        assert np.median(track_lips(tracklet.patches).quality) > 0.5
