import cv2
import numpy as np
import pytest

from talkprint.media import SAMPLE_RATE, write_video


@pytest.fixture(scope="session")
def frames():
    """Three seconds at 25 fps of smooth colors, with a white square whose position encodes time."""
    colors = np.random.default_rng(0).integers(30, 200, (3, 4, 3), np.uint8)
    frames = np.tile(cv2.resize(colors, (192, 96), interpolation=cv2.INTER_CUBIC), (75, 1, 1, 1))
    for index, frame in enumerate(frames):
        frame[16:48, 2 * index : 2 * index + 32] = 255
    return frames


@pytest.fixture(scope="session")
def samples():
    """Three seconds of a chirp, whose autocorrelation has a single peak."""
    times = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    return (0.4 * np.sin(2 * np.pi * (200 + 400 * times) * times)).astype(np.float32)


@pytest.fixture(scope="session")
def video_path(tmp_path_factory, frames, samples):
    path = tmp_path_factory.mktemp("media") / "source.mp4"
    write_video(path, frames, 25, samples)
    return path
