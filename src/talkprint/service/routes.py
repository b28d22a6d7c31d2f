"""The routes under /v1. Their response bodies equal the command line's JSON.

Each handler calls an explicit serializer. A `response_model` only documents its result.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Form, HTTPException, Request, UploadFile
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from talkprint import Enrolment, Gallery, GalleryError, Identification, Person, Verification
from talkprint.core.text import normalize_name
from talkprint.errors import NotEnrolledError
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE
from talkprint.service import tasks
from talkprint.service.challenges import ChallengeStore
from talkprint.service.job_queue import JobQueue
from talkprint.service.job_routes import add_job_routes
from talkprint.service.pool import Pool
from talkprint.service.settings import Settings
from talkprint.service.uploads import read_text_upload, read_upload

ENROLLMENT_DIGIT_COUNT, ENROLLMENT_PROMPT_COUNT = 7, 4
KIOSK_REASONS = {
    "accept": "recognized",
    "reject": "not recognized",
    "unsure": "not sure: face the camera in good light, and say the prompt clearly",
}

Name = Annotated[str, Form()]
Text = Annotated[str | None, Form(description="The transcript or prompt of the clip.")]
FalseMatchRate = Annotated[float, Form(gt=0, lt=0.5)]
Seconds = Annotated[float | None, Form(ge=0, description="Limits each clip to a span.")]


class ErrorResponse(BaseModel):
    error: str


class ChallengeResponse(BaseModel):
    id: str
    name: str
    prompt: str
    expires_in: float


class KioskResponse(BaseModel):
    """A decision without scores, which an impostor could use for hill climbing."""

    name: str
    decision: str
    reason: str


def create_router(settings: Settings, pool: Pool, queue: JobQueue) -> APIRouter:
    router = APIRouter(
        prefix="/v1",
        dependencies=[Depends(HTTPBearer())],  # for OpenAPI; AuthMiddleware checks the token
        responses={"4XX": {"model": ErrorResponse}, 503: {"model": ErrorResponse}},
    )
    _add_gallery_routes(router, settings, pool)
    _add_recognition_routes(router, pool)
    _add_challenge_routes(router, settings, pool)
    add_job_routes(router, settings, queue)
    return router


def _add_gallery_routes(router: APIRouter, settings: Settings, pool: Pool) -> None:
    @router.get("/people", response_model=list[Person])
    async def list_people() -> JSONResponse:
        return JSONResponse([person.as_dict() for person in await pool.run_task(Gallery.people)])

    @router.post("/people", response_model=Enrolment)
    async def enroll_person(
        name: Name,
        clip: list[UploadFile],
        text: Annotated[list[str] | None, Form(description="One, or one per clip.")] = None,
        force: Annotated[bool, Form()] = False,
        start: Seconds = None,
        end: Seconds = None,
        rttm: UploadFile | None = None,
        speaker: Annotated[str | None, Form(description="Whose turns in `rttm` to enroll.")] = None,
    ) -> JSONResponse:
        """Enroll a person, or add clips to an enrolled person: all the clips, or none."""
        if (rttm is None) != (speaker is None):
            raise HTTPException(422, "'rttm' and 'speaker' require each other.")
        if rttm and (text, start, end) != (None, None, None):
            raise HTTPException(422, "'text', 'start' and 'end' do not apply with 'rttm'.")
        arguments = _validate_name(name), [await read_upload(file) for file in clip]
        if rttm:
            turns = await read_text_upload(rttm)
            result = await pool.run_task(
                tasks.enroll_speaker, *arguments, turns, speaker=speaker, force=force
            )
        else:
            texts = text[0] if text and len(text) == 1 else text
            result = await pool.run_task(
                tasks.enroll_uploads, *arguments, start, end, text=texts, force=force
            )
        return JSONResponse(result.as_dict())

    @router.delete("/people/{name:path}")
    async def remove_person(name: str) -> dict[str, Any]:
        """Erase a person and all data derived from their clips."""
        await pool.run_task(Gallery.remove, _validate_name(name))
        return {"name": name, "removed": True}

    @router.get("/prompts")
    async def generate_prompts() -> list[str]:
        """Random digit strings to read during enrollment."""
        return [
            settings.generate_prompt(ENROLLMENT_DIGIT_COUNT) for _ in range(ENROLLMENT_PROMPT_COUNT)
        ]


def _add_recognition_routes(router: APIRouter, pool: Pool) -> None:
    @router.post("/identify", response_model=Identification)
    async def identify_clip(
        clip: UploadFile,
        text: Text = None,
        top: Annotated[int, Form(ge=1)] = 3,
        false_match_rate: FalseMatchRate = DEFAULT_FALSE_MATCH_RATE,
    ) -> JSONResponse:
        """Identify the speaker among the enrolled people."""
        options = {"text": text, "top": top, "false_match_rate": false_match_rate}
        result = await pool.run_task(tasks.identify_upload, await read_upload(clip), **options)
        return JSONResponse(result.as_dict())

    @router.post("/verify", response_model=Verification)
    async def verify_claim(
        name: Name,
        clip: UploadFile,
        text: Text = None,
        false_match_rate: FalseMatchRate = DEFAULT_FALSE_MATCH_RATE,
        voice_only: Annotated[bool, Form()] = False,
    ) -> JSONResponse:
        """Verify that the named person is the speaker."""
        options = {"text": text, "false_match_rate": false_match_rate, "voice_only": voice_only}
        upload = await read_upload(clip)
        result = await pool.run_task(tasks.verify_upload, _validate_name(name), upload, **options)
        return JSONResponse(result.as_dict())

    @router.post("/compare")
    async def compare_clips(
        clip: list[UploadFile], false_match_rate: FalseMatchRate = DEFAULT_FALSE_MATCH_RATE
    ) -> dict[str, Any]:
        """Decide whether two clips are of the same person. It detects no attack."""
        if len(clip) != 2:
            raise HTTPException(422, f"'clip' must be sent 2 times, got {len(clip)}.")
        uploads = [await read_upload(file) for file in clip]
        result = await pool.run_task(
            tasks.compare_uploads, uploads, false_match_rate=false_match_rate
        )
        return result.as_dict()

    @router.post("/embed")
    async def embed_clip(clip: UploadFile) -> dict[str, Any]:
        """The voice and face embeddings, with the names of their models."""
        return (await pool.run_task(tasks.embed_upload, await read_upload(clip))).as_dict()

    @router.post("/lips")
    async def track_lips(clip: UploadFile) -> dict[str, Any]:
        """Quality feedback, and the 12 outer and 8 inner lip landmarks of each frame."""
        return await pool.run_task(tasks.extract_lip_contours, await read_upload(clip))


def _add_challenge_routes(router: APIRouter, settings: Settings, pool: Pool) -> None:
    challenges = ChallengeStore(settings.challenge_ttl_seconds)

    @router.post("/challenges")
    async def create_challenge(name: Annotated[str, Body(embed=True)]) -> ChallengeResponse:
        """A random prompt for one claim. Any name gets one, which prevents name enumeration."""
        prompt = settings.generate_prompt(settings.challenge_digit_count)
        challenge = challenges.issue_challenge(_validate_name(name), prompt)
        return ChallengeResponse(
            id=challenge.id, name=challenge.name, prompt=prompt, expires_in=challenge.ttl_seconds
        )

    @router.post("/challenges/{challenge_id}", response_model=Verification | KioskResponse)
    async def answer_challenge(
        challenge_id: str, clip: UploadFile, request: Request
    ) -> JSONResponse:
        """Verify a clip in which the prompt is spoken. A challenge can be answered once."""
        challenge, upload = challenges.consume_challenge(challenge_id), await read_upload(clip)
        name = challenge.name
        try:
            result = await pool.run_task(tasks.verify_upload, name, upload, text=challenge.prompt)
        except NotEnrolledError:
            if request.state.is_admin:
                raise
            await pool.run_task(tasks.inspect_upload, upload)  # the same latency and clip errors
            return _create_kiosk_response(name, "reject")
        if result.accepted:
            challenges.reset_attempts(name)
        if request.state.is_admin:
            return JSONResponse(result.as_dict())
        return _create_kiosk_response(name, result.decision)


def _create_kiosk_response(name: str, decision: str) -> JSONResponse:
    return JSONResponse({"name": name, "decision": decision, "reason": KIOSK_REASONS[decision]})


def _validate_name(name: str) -> str:
    try:
        return normalize_name(name)
    except GalleryError as error:
        raise HTTPException(422, str(error)) from error
