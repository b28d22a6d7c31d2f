"""Kills, full disks and concurrent writers. Each change runs in its own forked process."""

import hashlib
import lzma
import multiprocessing
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from talkprint import Clip, Entry, Gallery, GalleryError
from talkprint.gallery.options import GalleryOptions
from talkprint.gallery.rebuild import rebuild_gallery
from talkprint.workers import Workers

FORK_CONTEXT, SERIAL = multiprocessing.get_context("fork"), Workers(1)
FORMAT_1_GALLERY = Path(__file__).parents[1] / "compatibility/format1/own-background.db.xz"
DISK_FULL_STATUS = 3
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture(scope="module")
def get_audio_clip(synthesize_clip):
    return lambda speaker, index=0: Clip(
        audio=synthesize_clip(speaker, index).audio, sample_rate=16_000
    )


@pytest.fixture(scope="module")
def small_gallery_path(get_audio_clip, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("faults") / "gallery.db", workers=SERIAL)
    gallery.enroll_all([Entry(clip=get_audio_clip(i), id="", speaker=f"p{i}") for i in range(2)])
    return gallery.path


@pytest.fixture(params=["enroll", "remove", "rebuild", "migrate"])
def scenario(request, get_audio_clip, small_gallery_path, tmp_path):
    """A gallery's path, and a function that changes a copy of it."""
    if request.param == "migrate":
        (tmp_path / "format1.db").write_bytes(lzma.decompress(FORMAT_1_GALLERY.read_bytes()))
        return tmp_path / "format1.db", Gallery
    clips = [get_audio_clip(2, 0), get_audio_clip(2, 1)]
    entries = [Entry(clip=get_audio_clip(i, 1), id="", speaker=f"p{i}") for i in range(2)]
    return small_gallery_path, {
        "enroll": lambda path: Gallery(path, workers=SERIAL).enroll("new", clips),
        "remove": lambda path: Gallery(path).remove("p0"),
        "rebuild": lambda path: rebuild_gallery(path, entries, GalleryOptions(workers=SERIAL)),
    }[request.param]


def hash_content(path):
    """Hash the format version and every row of every table, apart from the revision token."""
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        tables = connection.execute(
            "SELECT name FROM sqlite_schema WHERE type = 'table'"
        ).fetchall()
        assert ("sketches",) in tables
        rows = [row for (table,) in tables for row in connection.execute(f"SELECT * FROM {table}")]
        rows += connection.execute("PRAGMA user_version")
    cells = (c for row in rows if row[0] != "revision" for c in row)
    return hashlib.sha256(
        b"".join(c if isinstance(c, bytes) else ascii(c).encode() for c in cells)
    ).digest()


def start_change(change, source, path):
    Path(f"{path}-journal").unlink(missing_ok=True)
    process = FORK_CONTEXT.Process(target=change, args=[shutil.copy(source, path)])
    process.start()
    return process


def measure_change(change, source, path):
    """Return the hashes of the states before and after, and the duration in seconds."""
    start = time.perf_counter()
    start_change(change, source, path).join()
    seconds = time.perf_counter() - start
    assert hash_content(source) != hash_content(path)
    return {hash_content(source), hash_content(path)}, seconds


def test_killed_change_is_atomic(scenario, tmp_path):
    (source, change), path = scenario, tmp_path / "gallery.db"
    rng, journal, mid_write_count = np.random.default_rng(0), Path(f"{path}-journal"), 0
    allowed_states, seconds = measure_change(change, source, path)
    for index in range(40):
        process = start_change(change, source, path)
        # Most of a change is extraction, so every other kill waits until the write begins.
        while index % 2 and process.is_alive() and not journal.exists():
            time.sleep(0.0002)
        time.sleep(rng.random() ** 3 * seconds / 3 if index % 2 else rng.random() * seconds)
        process.kill()
        process.join()
        mid_write_count += journal.exists()
        assert hash_content(path) in allowed_states
    assert mid_write_count


def test_change_on_full_disk_is_atomic(scenario, tmp_path):
    def change_with_size_limit(path):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
        try:
            change(path)
        except GalleryError as error:
            raise SystemExit(DISK_FULL_STATUS if "free space" in str(error) else 1) from None

    (source, change), path, statuses = scenario, tmp_path / "gallery.db", set()
    allowed_states, _ = measure_change(change, source, path)
    for fraction in np.linspace(0, 2, 12):
        max_bytes = int(fraction * source.stat().st_size)
        process = start_change(change_with_size_limit, source, path)
        process.join()
        statuses.add(process.exitcode)
        assert hash_content(path) in allowed_states
    assert statuses == {0, DISK_FULL_STATUS}


def test_concurrent_processes_lose_no_enrollment(get_audio_clip, tmp_path):
    clips = [[get_audio_clip(speaker, index) for index in range(3)] for speaker in range(8)]

    def enroll_and_verify(speaker):
        gallery = Gallery(tmp_path / "new.db", workers=SERIAL)
        for clip in clips[speaker][:2]:
            gallery.enroll(f"p{speaker}", clip, force=True)
            assert gallery.verify(f"p{speaker}", clip).llr > 0

    processes = [FORK_CONTEXT.Process(target=enroll_and_verify, args=[i]) for i in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    people = Gallery(tmp_path / "new.db").people()
    assert [(person.name, person.clips) for person in people] == [(f"p{i}", 2) for i in range(8)]
