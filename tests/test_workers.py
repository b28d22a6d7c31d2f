import io
import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from talkprint.errors import ClipError
from talkprint.workers import MIN_CLIPS_TO_FORK, Workers

PATHS = ["a.mp4"] * MIN_CLIPS_TO_FORK


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forked_workers_close_inherited_pipes_and_exit():
    code = f"""
import multiprocessing, os, subprocess
from talkprint.workers import Workers
reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
results = Workers(2).configure_for_clips({PATHS}).map(lambda _: os.getpid(), range(2), "")
assert next(results) != os.getpid()
reader.stdin.close()
reader.wait(30)
next(results)
assert not multiprocessing.active_children()"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_open_files_small_batches_and_other_threads_prevent_forking(monkeypatch):
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    workers = Workers(2).configure_for_clips(PATHS)
    done.set()
    assert set(workers.map(lambda _: os.getpid(), range(4), "")) == {os.getpid()}
    monkeypatch.setattr("talkprint.workers.active_count", lambda: 1)
    assert Workers().configure_for_clips(PATHS).fork == (sys.platform == "linux")
    assert not Workers().configure_for_clips([*PATHS, io.BytesIO()]).fork
    assert not Workers().configure_for_clips(PATHS[1:]).fork
    assert not Workers(fork=False).configure_for_clips(PATHS).fork


def test_overlapping_batches_restore_blas_thread_limit():
    with threadpool_limits(2):
        before = threadpool_info()
        first, second = (Workers(2).map(abs, range(4), "") for _ in range(2))
        assert list(zip(first, second, strict=True)) == [(i, i) for i in range(4)]
        assert threadpool_info() == before


def test_pending_jobs_are_bounded():
    started = []
    results = Workers(2).map(started.append, range(1000), "")
    next(results)
    results.close()
    assert 1 <= len(started) <= 17


@pytest.mark.parametrize("worker_count", [1, 2])
def test_clip_error_is_returned_in_place_of_its_result(worker_count):
    def reject_zero(job):
        if job == 0:
            raise ClipError("zero")
        return job

    first, error, last = Workers(worker_count).map_with_errors(reject_zero, [1, 0, 2], "")
    assert (first, type(error), last) == (1, ClipError, 2)
    assert list(Workers(worker_count).map(reject_zero, [], "")) == []
