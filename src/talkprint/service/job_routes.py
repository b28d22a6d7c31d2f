"""The routes of diarization, which runs as a job because recordings are long."""

import asyncio
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, UploadFile
from fastapi.responses import Response
from pydantic import BaseModel

from talkprint import Diarization
from talkprint.corpus.subtitles import Transcript, read_transcript
from talkprint.diarization.outputs import OutputFormat, format_diarization
from talkprint.diarization.outputs.tables import serialize_diarization
from talkprint.diarization.types import ProgressCallback
from talkprint.service import tasks
from talkprint.service.job_queue import Job, JobQueue, JobStatus
from talkprint.service.settings import Settings
from talkprint.service.uploads import Upload, read_text_upload, save_upload

MAX_SPEAKER_COUNT = 100
MEDIA_TYPES = {
    "rttm": "text/plain",
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt",
    "csv": "text/csv",
    "json": "application/json",
    "html": "text/html",
}


class JobResponse(BaseModel):
    id: str
    status: JobStatus
    progress: float | None
    processed_seconds: float
    result: dict[str, Any] | None
    error: str | None


@dataclass(frozen=True)
class DiarizationOutput:
    result: Diarization
    transcript: Transcript | None


def add_job_routes(router: APIRouter, settings: Settings, queue: JobQueue) -> None:
    @router.post("/diarize", status_code=202)
    async def submit_diarization(
        clip: UploadFile,
        response: Response,
        speakers: Annotated[int | None, Form(ge=1, le=MAX_SPEAKER_COUNT)] = None,
        video: Annotated[bool, Form(description="False uses the audio only.")] = True,
        subtitles: UploadFile | None = None,
    ) -> JobResponse:
        """Start a job that finds who speaks when. Poll the URL in the Location header."""
        queue.check_capacity()
        transcript = None
        if subtitles:
            upload = await read_text_upload(subtitles)
            transcript = await asyncio.to_thread(read_transcript, upload.open())
        with ExitStack() as resources:
            arguments = (
                settings.gallery_path,
                settings.model_directory,
                await save_upload(clip, resources),
            )
            function = partial(_diarize_upload, *arguments, transcript, speakers, video)
            job = queue.submit_job(function, resources)
        response.headers["Location"] = f"jobs/{job.id}"
        return _serialize_job(job)

    @router.get("/jobs/{job_id}")
    async def get_job(job_id: str) -> JobResponse:
        """The status and progress, and the result once the status is `done`."""
        return await asyncio.to_thread(_serialize_job, copy(queue.get_job(job_id)))

    @router.get("/jobs/{job_id}/output", response_class=Response)
    async def get_job_output(job_id: str, format: OutputFormat = "json") -> Response:
        """The result as a file."""
        job = queue.get_job(job_id)
        if job.status is not JobStatus.DONE:
            raise HTTPException(
                409, job.error or f"The job is {job.status}. Wait until it is done."
            )
        output: DiarizationOutput = job.result
        text = await asyncio.to_thread(
            format_diarization, output.result, format, transcript=output.transcript
        )
        headers = {"Content-Disposition": f'attachment; filename="diarization.{format}"'}
        return Response(text, media_type=MEDIA_TYPES[format], headers=headers)

    @router.delete("/jobs/{job_id}")
    async def delete_job(job_id: str) -> dict[str, Any]:
        """Cancel a job, and erase its recording and result."""
        await queue.delete_job(job_id)
        return {"id": job_id, "removed": True}


def _serialize_job(job: Job) -> JobResponse:
    output: DiarizationOutput | None = job.result
    return JobResponse(
        id=job.id,
        status=job.status,
        progress=job.progress,
        processed_seconds=job.processed_seconds,
        result=serialize_diarization(output.result, output.transcript) if output else None,
        error=job.error,
    )


def _diarize_upload(
    gallery_path: Path,
    models: Path | None,
    upload: Upload,
    transcript: Transcript | None,
    speaker_count: int | None,
    video: bool,
    progress: ProgressCallback,
) -> DiarizationOutput:
    gallery = tasks.open_gallery(gallery_path, models)
    with upload.open() as file:
        result = gallery.diarize(
            file, speakers=speaker_count, video=video, cache=False, progress=progress
        )
    return DiarizationOutput(result, transcript)
