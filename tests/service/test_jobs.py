import asyncio
import shutil
import tempfile
import time
from contextlib import ExitStack

import pytest
from conversations import write_conversation
from service.stub_tasks import block_process, get_pid, kill_process
from serving import create_clip_fields, open_admin_client
from starlette.exceptions import HTTPException

from talkprint import Gallery
from talkprint.service.job_queue import JobQueue, JobStatus
from talkprint.service.settings import Settings


@pytest.fixture(scope="module")
def conversation(tmp_path_factory):
    return write_conversation(tmp_path_factory.mktemp("conversation") / "panel.mp4", ["ada", "ben"])


@pytest.fixture(scope="module")
def client(enrolled_gallery_path, tmp_path_factory):
    with open_admin_client(
        shutil.copy(enrolled_gallery_path, tmp_path_factory.mktemp("jobs"))
    ) as client:
        yield client


def wait_for_job(client, submission):
    assert submission.status_code == 202, submission.text
    url = submission.url.join(submission.headers["Location"])
    for _ in range(2400):
        if (job := client.get(url).json())["status"] in ("done", "failed"):
            return job
        time.sleep(0.1)
    pytest.fail("timed out waiting for the job")


def test_diarization_job_equals_library_and_leaves_no_file(
    client, conversation, enrolled_gallery_path, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TALKPRINT_CACHE", str(tmp_path))
    subtitles = "subtitles", ("a.srt", b"1\n00:00:01,000 --> 00:00:02,000\nHi\n")
    files = [*create_clip_fields(conversation), subtitles]
    submission = client.post("/v1/diarize", files=files, data={"speakers": 2})
    url = f"/v1/jobs/{submission.json()['id']}"
    assert client.get(f"{url}/output").status_code == 409
    job = wait_for_job(client, submission)
    expected = (
        Gallery(enrolled_gallery_path).diarize(conversation, speakers=2, cache=False).as_dict()
    )
    (cue,) = job["result"].pop("cues")
    assert job["result"] == expected | {"clip": "panel.mp4"}
    assert (cue["speaker"], job["progress"]) == ("speaker_1", 1)
    assert job["processed_seconds"] == pytest.approx(expected["duration"], abs=0.2)
    assert client.get(f"{url}/output?format=vtt").text.endswith(">Hi</v>\n")
    assert not any(tmp_path.iterdir())
    assert [client.delete(url).status_code, client.get(url).status_code] == [200, 404]


def test_invalid_inputs_are_reported_by_file_name(client):
    files = {"clip": ("notes.txt", b"not a video")}
    job = wait_for_job(client, client.post("/v1/diarize", files=files))
    assert (job["status"], job["error"].startswith("notes.txt: ")) == ("failed", True)
    response = client.post("/v1/diarize", files=files | {"subtitles": ("a.srt", b"no cues")})
    assert (response.status_code, response.json()["error"].startswith("a.srt: ")) == (422, True)


def test_compare_embed_and_enrollment_of_speaker(client, conversation, write_clip):
    files = create_clip_fields(write_clip(0, 0), write_clip(0, 3))
    assert client.post("/v1/compare", files=files).json()["decision"] == "same"
    assert client.post("/v1/compare", files=files[:1]).status_code == 422
    voice = client.post("/v1/embed", files=files[:1]).json()["voice"]
    assert sum(value**2 for value in voice) == pytest.approx(1, abs=1e-4)
    files, rttm = create_clip_fields(conversation), conversation.with_suffix(".rttm").read_bytes()
    span = client.post("/v1/people", files=files, data={"name": "ada", "end": 3}).json()
    fields, files = {"name": "ben", "speaker": "ben"}, [*files, ("rttm", ("a.rttm", rttm))]
    turns = client.post("/v1/people", files=files, data=fields).json()
    assert (span["added"], turns["added"]) == (1, 1)
    assert client.post("/v1/people", files=files[:1], data=fields).status_code == 422


def test_queue_bounds_cancels_and_expires_jobs(tmp_path):
    async def wait_until(predicate):
        async with asyncio.timeout(120):
            while not predicate():
                await asyncio.sleep(0.02)

    async def run_jobs():
        settings = Settings(tmp_path, "a", "k", max_pending_jobs=3, job_ttl_seconds=0.5)
        queue, closed = JobQueue(settings), []

        def submit_job(function):
            resources = ExitStack()
            resources.callback(closed.append, function)
            return queue.submit_job(function, resources)

        async with queue.manage_lifespan():
            hung, queued, crashed = map(submit_job, [block_process, get_pid, kill_process])
            with pytest.raises(HTTPException) as error:
                submit_job(get_pid)
            assert error.value.status_code == 503
            assert (hung.status, queued.status) == (JobStatus.RUNNING, JobStatus.QUEUED)
            await queue.delete_job(queued.id)
            await queue.delete_job(hung.id)
            await wait_until(lambda: crashed.status is JobStatus.FAILED)
            assert closed == [get_pid, block_process, kill_process]
            await asyncio.sleep(1)
            with pytest.raises(HTTPException):
                queue.get_job(crashed.id)
            submit_job(block_process)
        assert len(closed) == 4

        queue = JobQueue(Settings(tmp_path, "a", "k", job_stall_timeout_seconds=0.2))
        async with queue.manage_lifespan():
            stalled = submit_job(block_process)
            await wait_until(lambda: stalled.status is JobStatus.FAILED)

    asyncio.run(run_jobs())
