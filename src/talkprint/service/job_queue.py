"""Long-running jobs with progress. Each runs in its own process, which cancellation kills."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from enum import StrEnum, auto
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from talkprint.errors import TalkprintError
from talkprint.service.settings import Settings
from talkprint.workers import exit_with_parent

logger = logging.getLogger(__name__)

type JobFunction = Callable[[Callable[[float, float | None], None]], Any]
"""Picklable. Its argument receives the processed seconds, and the total if that is known."""


class JobStatus(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()


@dataclass
class Job:
    id: str
    status: JobStatus = JobStatus.QUEUED
    processed_seconds: float = 0.0
    total_seconds: float | None = None
    result: Any = None
    error: str | None = None

    @property
    def progress(self) -> float | None:
        """From 0 to 1, or None while the recording's duration is unknown."""
        if self.status is JobStatus.DONE:
            return 1.0
        return min(1.0, self.processed_seconds / self.total_seconds) if self.total_seconds else None


class JobQueue:
    """Jobs run in order of submission. A finished job is deleted after `job_ttl_seconds`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._semaphore = asyncio.Semaphore(settings.max_running_jobs)
        self._jobs: dict[str, tuple[Job, asyncio.Task[None]]] = {}

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Delete every job on exit."""
        try:
            yield
        finally:
            await asyncio.gather(*map(self.delete_job, list(self._jobs)), return_exceptions=True)

    def check_capacity(self) -> None:
        """Raise HTTPException 503 if no job can be submitted."""
        statuses = [job.status for job, _ in self._jobs.values()]
        pending_count = statuses.count(JobStatus.QUEUED) + statuses.count(JobStatus.RUNNING)
        if pending_count >= self._settings.max_pending_jobs:
            message = f"{pending_count} jobs are pending, which is the limit. Try again later."
        elif len(statuses) >= self._settings.max_stored_jobs:
            message = f"{len(statuses)} jobs are stored, which is the limit. Delete a finished one."
        else:
            return
        raise HTTPException(503, message, {"Retry-After": "10"})

    def submit_job(self, function: JobFunction, resources: ExitStack) -> Job:
        """Queue `function`, and take over `resources` to close them when its process ends.

        Raises:
            HTTPException: as `check_capacity`. The caller then keeps `resources`.
        """
        self.check_capacity()
        job = Job(secrets.token_urlsafe(16))
        coroutine = self._run_job(job, function, resources.pop_all())
        # Eagerly, because a task that is canceled before it starts would not close `resources`.
        self._jobs[job.id] = job, asyncio.create_task(coroutine, eager_start=True)
        return job

    def get_job(self, job_id: str) -> Job:
        """Return a job, or raise HTTPException 404."""
        if job_id not in self._jobs:
            raise HTTPException(404, "The job is unknown, deleted or expired.")
        return self._jobs[job_id][0]

    async def delete_job(self, job_id: str) -> None:
        """Cancel a job, and erase its input and result. Raises HTTPException 404."""
        _, task = self._jobs.pop(self.get_job(job_id).id)
        task.cancel()
        await asyncio.wait([task])

    async def _run_job(self, job: Job, function: JobFunction, resources: ExitStack) -> None:
        try:
            with resources:
                async with self._semaphore:
                    job.status = JobStatus.RUNNING
                    result = await self._run_process(job, function)
            job.status, job.result = JobStatus.DONE, result
        except (TalkprintError, OSError) as error:
            job.status, job.error = JobStatus.FAILED, str(error)
        await asyncio.sleep(self._settings.job_ttl_seconds)
        self._jobs.pop(job.id, None)

    async def _run_process(self, job: Job, function: JobFunction) -> Any:
        context, timeout = get_context("spawn"), self._settings.job_stall_timeout_seconds
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_execute_function, args=(function, sender))
        with sender:
            process.start()
        start_time = time.monotonic()
        try:
            while await asyncio.to_thread(receiver.poll, timeout):
                match await asyncio.to_thread(receiver.recv):
                    case "progress", (processed_seconds, total_seconds):
                        job.processed_seconds, job.total_seconds = processed_seconds, total_seconds
                    case "error", message:
                        raise TalkprintError(message)
                    case "result", result:
                        return result
            raise TalkprintError(f"The job made no progress for {timeout:g} s. Send another file.")
        except EOFError:
            raise TalkprintError("The job's process crashed. Send another file.") from None
        finally:
            process.kill()
            process.join()
            logger.info("A job's process ended after %.1f s", time.monotonic() - start_time)


def _execute_function(function: JobFunction, sender: Connection) -> None:
    exit_with_parent()
    threadpool_limits(1)
    try:
        sender.send(("result", function(lambda *progress: sender.send(("progress", progress)))))
    except TalkprintError as error:
        sender.send(("error", str(error)))
