import os
import shutil
from functools import cache
from pathlib import Path

import pytest

# Before NumPy loads: tests run in parallel, so thread pools would only compete for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

from talkprint import Entry, Gallery
from talkprint.media import write_video
from talkprint.synthetic import SyntheticSpeaker

SHARED_DIRECTORY = Path(os.environ.get("TALKPRINT_SHARED", Path(__file__).parents[2] / "shared"))
ENROLLED_NAMES = "ada", "ben", "cleo", "devendra-quillfeather"
SENTENCES = (
    "zero one two three four five six",
    "seven eight nine zero two four six",
    "eight one three five seven nine zero",
    "four seven one nine two six five",
    "six two nine four one eight three",
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI with the shared data present, every test can run, so a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and SHARED_DIRECTORY.exists():
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def isolate_user_directories(tmp_path_factory):
    """The user's models, gallery and caches are neither used nor changed."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MODELS", "GALLERY", "CACHE", "ADMIN_TOKEN", "KIOSK_TOKEN"):
            patch.delenv(f"TALKPRINT_{name}", raising=False)
        for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(home / name))
        yield


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real recordings, which is not part of the repository."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("real recordings not found: set TALKPRINT_SHARED")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(scope="session")
def model_directory(data_directory):
    """The pretrained networks beside the real recordings."""
    return data_directory.parent / "models"


@pytest.fixture(scope="session")
def synthesize_clip():
    """A function that returns a synthetic clip of one of the digit strings."""

    @cache
    def synthesize_cached(speaker, index, words=None):
        return SyntheticSpeaker(speaker).synthesize_clip(
            words or SENTENCES[index % len(SENTENCES)], seed=index
        )

    return synthesize_cached


@pytest.fixture(scope="session")
def write_clip(synthesize_clip, tmp_path_factory):
    """A function that writes that clip to a file, and returns the path."""
    directory = tmp_path_factory.mktemp("clips")

    @cache
    def write_cached(speaker, index, words=None):
        clip, path = (
            synthesize_clip(speaker, index, words),
            directory / f"{speaker}-{index}-{words}.mp4",
        )
        write_video(path, clip.frames, clip.frame_rate, clip.audio)
        return path

    return write_cached


@pytest.fixture(scope="session")
def enrolled_gallery_path(synthesize_clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("enrolled") / "enrolled.db"
    entries = [
        Entry(clip=synthesize_clip(speaker, index), id=name, speaker=name, text=SENTENCES[index])
        for speaker, name in enumerate(ENROLLED_NAMES)
        for index in range(3)
    ]
    Gallery(path).enroll_all(entries)
    return path


@pytest.fixture
def enrolled_gallery(enrolled_gallery_path, tmp_path):
    """A gallery of the synthetic speakers 0 to 3, enrolled on their clips 0 to 2."""
    with Gallery(shutil.copy(enrolled_gallery_path, tmp_path / "enrolled.db")) as gallery:
        yield gallery
