import cv2
import numpy as np
import pytest
from media_forms import decode_clip

from talkprint.errors import TalkprintError
from talkprint.media import write_image, write_video


def test_video_round_trips(video_path, frames, samples):
    decoded_frames, decoded_samples = decode_clip(video_path)
    assert [time for time, _ in decoded_frames] == pytest.approx(np.arange(75) / 25)
    assert np.abs([rgb for _, rgb in decoded_frames] - frames.astype(int)).mean() < 3
    assert np.abs(decoded_samples[: len(samples)] - samples).mean() < 0.01


def test_write_video_accepts_odd_gray_and_changing_frames(tmp_path):
    frames = (np.full(shape, 99, np.uint8) for shape in [(33, 45), (33, 45, 3), (20, 20)])
    write_video(tmp_path / "a:b%d.mp4", frames, 29.97)
    decoded_frames, _ = decode_clip(tmp_path / "a:b%d.mp4")
    assert [time for time, _ in decoded_frames] == pytest.approx(np.arange(3) / 29.97)
    np.testing.assert_allclose(
        [rgb for _, rgb in decoded_frames], np.full((3, 34, 46, 3), 99), atol=2
    )


def test_image_round_trips(frames, tmp_path):
    write_image(tmp_path / "a.png", frames[0])
    assert np.array_equal(cv2.imread(tmp_path / "a.png", cv2.IMREAD_COLOR_RGB), frames[0])


def test_failure_names_path_and_leaves_directory_unchanged(frames, tmp_path):
    existing = tmp_path / "existing.mp4"
    existing.write_text("old")
    for write, path, *arguments in [
        (write_video, existing, [], 25),
        (write_video, existing, frames, 0),
        (write_video, existing, [frames[0], np.zeros(3)], 25),
        (write_video, existing, frames, 25, np.array([np.nan])),
        (write_video, tmp_path / "missing/a.mp4", frames, 25),
        (write_image, tmp_path / "missing/a.png", frames[0]),
        (write_image, existing, frames[0]),
    ]:
        with pytest.raises(TalkprintError, match=path.name):
            write(path, *arguments)
    assert list(tmp_path.iterdir()) == [existing]
    assert existing.read_text() == "old"
