"""Worker processes with one task each at a time, so that a crash or a hang fails only one."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import asynccontextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from talkprint.errors import ClipError
from talkprint.service import tasks
from talkprint.service.settings import Settings
from talkprint.workers import exit_with_parent

type GalleryPaths = tuple[Path, Path | None]
"""The gallery file and the model directory."""


class _Worker:
    """A single-process executor: the death of a process breaks its whole executor."""

    def __init__(self, paths: GalleryPaths) -> None:
        self.executor = ProcessPoolExecutor(1, get_context("spawn"))
        self.ready = asyncio.wrap_future(self.executor.submit(_initialize_worker, paths))


class Pool:
    """Runs tasks in `settings.worker_count` processes, replacing any that dies or times out."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._paths = settings, (settings.gallery_path, settings.model_directory)
        self._idle_workers: asyncio.Queue[_Worker] = asyncio.Queue()

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Start the workers on entry. On exit, wait for the tasks in flight and stop them."""
        for worker in [_Worker(self._paths) for _ in range(self._settings.worker_count)]:
            await worker.ready
            self._idle_workers.put_nowait(worker)
        yield
        for _ in range(self._settings.worker_count):
            (await self._idle_workers.get()).executor.shutdown()

    async def run_task(self, task: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Return `task(gallery, *args, **kwargs)`, computed by the next idle worker.

        Raises:
            ClipError: The worker died, or ran longer than `settings.task_timeout_seconds`.
        """
        worker, timeout_seconds = (
            await self._idle_workers.get(),
            self._settings.task_timeout_seconds,
        )
        try:
            await worker.ready
            try:
                future = worker.executor.submit(_run_task, self._paths, task, args, kwargs)
            except BrokenExecutor:  # the process died while idle, so the task is retried
                worker = _Worker(self._paths)
                await worker.ready
                future = worker.executor.submit(_run_task, self._paths, task, args, kwargs)
            return await asyncio.wait_for(asyncio.wrap_future(future), timeout_seconds)
        except (BrokenExecutor, TimeoutError) as error:
            worker.executor.kill_workers()
            worker = _Worker(self._paths)
            timed_out = isinstance(error, TimeoutError)
            cause = f"took too long (over {timeout_seconds:g} s)" if timed_out else "crashed"
            raise ClipError(f"The analysis {cause}. Send a shorter or another clip.") from error
        finally:
            self._idle_workers.put_nowait(worker)


def _initialize_worker(paths: GalleryPaths) -> None:
    exit_with_parent()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the service first completes the tasks in flight
    threadpool_limits(1)
    tasks.preload_models(tasks.open_gallery(*paths))


def _run_task(paths: GalleryPaths, task: Callable[..., Any], args: tuple, kwargs: dict) -> Any:
    return task(tasks.open_gallery(*paths), *args, **kwargs)
