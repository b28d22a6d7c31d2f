"""Runs batches of jobs in local threads or processes, on `concurrent.futures`."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from multiprocessing import current_process, get_context, parent_process
from pathlib import Path
from threading import RLock, Thread, active_count
from typing import Any, Self

import cv2
from threadpoolctl import threadpool_limits

from talkprint.errors import ClipError, TalkprintError

type Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Wraps an iterable of results, given their count and a label, to display progress."""

MIN_CLIPS_TO_FORK = 8
_MAX_PENDING_JOBS_PER_WORKER = 8  # bounds the memory of results that await the consumer


def hide_progress(results: Iterable[Any], count: int, label: str) -> Iterable[Any]:
    """Return `results` unchanged: the `Progress` that displays nothing."""
    return results


@dataclass(frozen=True)
class Workers:
    """Runs jobs on this machine's cores.

    Attributes:
        jobs: The maximum number of concurrent jobs. By default, the number of cores.
        progress: Displays the progress of each batch.
        fork: Whether to use forked processes, which are faster than threads but safe only in a
            single-threaded Linux process. None means threads until `configure_for_clips` decides.
    """

    jobs: int | None = None
    progress: Progress = hide_progress
    fork: bool | None = None

    @property
    def local(self) -> Workers:
        """The same settings on this machine, even for a subclass that runs jobs remotely."""
        return Workers(self.jobs, self.progress, self.fork)

    def configure_for_clips(self, clips: Sequence[object]) -> Self:
        """Resolve `fork=None`: fork if it is safe, `clips` are many, and none is an open file."""
        if self.fork is not None:
            return self
        is_safe = sys.platform == "linux" and active_count() == 1 and not current_process().daemon
        has_open_file = any(hasattr(getattr(clip, "path", clip), "read") for clip in clips)
        return replace(self, fork=is_safe and len(clips) >= MIN_CLIPS_TO_FORK and not has_open_file)

    def map[Job, Result](
        self, function: Callable[[Job], Result], jobs: Sequence[Job], label: str
    ) -> Iterator[Result]:
        """Yield `function(job)` for each of `jobs`, in order. `label` is passed to `progress`.

        Raises:
            TalkprintError: A worker died. An exception from `function` propagates unchanged.
        """
        return iter(self.progress(self._iterate_results(function, jobs), len(jobs), label))

    def map_with_errors[Job, Result](
        self, function: Callable[[Job], Result], jobs: Sequence[Job], label: str
    ) -> Iterator[Result | ClipError]:
        """Like `map`, but yield a job's ClipError as its result instead of raising it."""
        return self.map(partial(_catch_clip_error, function), jobs, label)

    def _iterate_results(self, function: Callable, jobs: Sequence) -> Iterator[Any]:
        if not jobs:
            return
        with self._submit_jobs(function, jobs) as results:
            yield from islice(results, len(jobs) - 1)
            last_result = next(results)
        yield last_result  # after the shutdown, because the consumer need not exhaust the generator

    def _submit_jobs(self, function: Callable, jobs: Sequence) -> AbstractContextManager[Iterator]:
        """Return a context that provides the ordered results and shuts the executor down."""
        worker_count = min(len(jobs), self.jobs or get_cpu_count()) if len(jobs) > 1 else 1
        if worker_count == 1:
            return nullcontext(map(function, jobs))
        return (_map_in_processes if self.fork else _map_in_threads)(function, jobs, worker_count)


def get_cpu_count() -> int:
    """Return the number of usable cores, respecting a container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def exit_with_parent() -> None:
    """In a worker process, ignore SIGINT and exit when the parent process does."""

    def wait_for_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=wait_for_parent, daemon=True).start()


def _catch_clip_error[Job, Result](
    function: Callable[[Job], Result], job: Job
) -> Result | ClipError:
    try:
        return function(job)
    except ClipError as error:
        return error.with_traceback(None)


class _BlasThreadLimit:
    """Limits BLAS to one thread. The limit is process-wide, so it is reference-counted."""

    def __init__(self) -> None:
        self._reference_count, self._limit, self._lock = 0, ExitStack(), RLock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._limit.enter_context(threadpool_limits(1))
            self._reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._limit.close()


_blas_thread_limit = _BlasThreadLimit()


@contextmanager
def _map_in_threads(function: Callable, jobs: Sequence, worker_count: int) -> Iterator[Iterator]:
    executor = ThreadPoolExecutor(worker_count)
    with _blas_thread_limit:
        try:
            yield executor.map(
                function, jobs, buffersize=_MAX_PENDING_JOBS_PER_WORKER * worker_count
            )
        finally:
            executor.shutdown(cancel_futures=True)


@contextmanager
def _map_in_processes(function: Callable, jobs: Sequence, worker_count: int) -> Iterator[Iterator]:
    """Forked workers inherit `function` and `jobs`, so only indices and results are pickled."""
    arguments = function, jobs, _list_pipes_and_sockets()
    executor = ProcessPoolExecutor(worker_count, get_context("fork"), _initialize_worker, arguments)
    opencv_thread_count = cv2.getNumThreads()
    try:
        cv2.setNumThreads(1)  # a thread pool does not survive a fork
        with threadpool_limits(1):
            executor.submit(int)  # the first submission forks all the workers
        cv2.setNumThreads(opencv_thread_count)
        buffer_size = _MAX_PENDING_JOBS_PER_WORKER * worker_count
        yield executor.map(_run_inherited_job, range(len(jobs)), buffersize=buffer_size)
    except BrokenExecutor as error:
        raise TalkprintError(
            f"One of {worker_count} worker processes died. If memory ran out, retry with --jobs 1."
        ) from error
    finally:
        executor.shutdown(cancel_futures=True)


def _list_pipes_and_sockets() -> list[int]:
    """Return the descriptors that a worker must close: a peer sees EOF only when all copies are."""
    paths = Path("/proc/self/fd").glob("*")
    return [int(p.name) for p in paths if int(p.name) > 2 and (p.is_fifo() or p.is_socket())]


_inherited_batch: tuple[Callable, Sequence]  # assigned only in a forked worker


def _initialize_worker(function: Callable, jobs: Sequence, descriptors: list[int]) -> None:
    global _inherited_batch
    _inherited_batch = function, jobs
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null_descriptor, descriptor)
    exit_with_parent()


def _run_inherited_job(index: int) -> Any:
    function, jobs = _inherited_batch
    return function(jobs[index])
