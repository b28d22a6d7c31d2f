import json
import logging
import re
import shutil
import signal
import subprocess
import sys
import time
from urllib.parse import quote

import httpx
import pytest
from serving import (
    ADMIN_TOKEN,
    KIOSK_TOKEN,
    create_auth_header,
    create_clip_fields,
    open_admin_client,
    run_service,
    start_upload,
)

from talkprint import Gallery

PROMPT = "abre la puerta por favor"
KIOSK_HEADER = create_auth_header(KIOSK_TOKEN)


@pytest.fixture(scope="module")
def served_gallery(enrolled_gallery_path, synthesize_clip, tmp_path_factory):
    gallery = Gallery(shutil.copy(enrolled_gallery_path, tmp_path_factory.mktemp("service")))
    gallery.enroll("ada", [synthesize_clip(0, index, PROMPT) for index in range(3)], text=PROMPT)
    return gallery


@pytest.fixture(scope="module")
def client(served_gallery):
    options = {"max_requests_per_worker": 3, "generate_prompt": lambda word_count: PROMPT}
    with open_admin_client(served_gallery.path, **options) as client:
        yield client


def list_operations(base_url):
    paths = httpx.get(f"{base_url}/openapi.json").json()["paths"]
    return [(method, path) for path in paths for method in paths[path]]


def request_challenge(client, name):
    return client.post("/v1/challenges", json={"name": name}, headers=KIOSK_HEADER)


def answer_challenge(client, challenge, clip):
    path = f"/v1/challenges/{challenge.json()['id']}"
    return client.post(path, files=create_clip_fields(clip), headers=KIOSK_HEADER)


def test_responses_equal_library_results(client, served_gallery, write_clip):
    clip = write_clip(0, 3)
    for route, fields, expected in (
        ("verify", {"name": "ada"}, served_gallery.verify("ada", clip)),
        ("identify", {}, served_gallery.identify(clip, top=3)),
        (
            "identify",
            {"false_match_rate": 1e-300},
            served_gallery.identify(clip, top=3, false_match_rate=1e-300),
        ),
    ):
        response = client.post(f"/v1/{route}", data=fields, files=create_clip_fields(clip))
        assert response.json() == json.loads(json.dumps(expected.as_dict() | {"clip": clip.name}))


def test_name_with_special_characters_round_trips_and_is_not_logged(client, write_clip, caplog):
    caplog.set_level(logging.INFO, "talkprint")
    name, files = "<b>Zoë</b> a/b?c#%2F", create_clip_fields(write_clip(4, 0), write_clip(4, 1))
    enrollment = client.post("/v1/people", data={"name": name}, files=files).json()
    assert (enrollment["name"], enrollment["clips"]) == (name, 2)
    assert name in [person["name"] for person in client.get("/v1/people").json()]
    path = f"/v1/people/{quote(name, safe='')}"
    assert [client.delete(path).status_code for _ in range(2)] == [200, 404]
    metrics = client.get("/metrics").text
    for text in (caplog.text, metrics):
        assert "/v1/people/{name" in text
        assert "Zo" not in text
        assert ADMIN_TOKEN not in text


def test_external_gallery_change_is_visible_immediately(client, served_gallery, write_clip):
    def identify_name():
        return client.post("/v1/identify", files=create_clip_fields(write_clip(5, 3))).json()[
            "name"
        ]

    assert identify_name() is None
    served_gallery.enroll("fay", [write_clip(5, index) for index in range(3)])
    assert identify_name() == "fay"
    served_gallery.remove("fay")


def test_every_route_requires_authorization(client):
    operations = list_operations(client.base_url)
    operations.remove(("get", "/healthz"))
    assert len(operations) >= 9
    invalid = "", "Bearer", "Bearer wrong", f"Basic {ADMIN_TOKEN}", f"Bearer {ADMIN_TOKEN[:-1]}"
    for method, path in operations:
        for value in invalid:
            assert client.request(method, path, headers={"Authorization": value}).status_code == 401
        is_forbidden = client.request(method, path, headers=KIOSK_HEADER).status_code == 403
        assert is_forbidden == ("challenges" not in path)
    assert httpx.get(f"{client.base_url}/healthz").json() == {"status": "ok"}


def test_challenge_is_single_use_and_kiosk_gets_no_scores(client, write_clip):
    challenge = request_challenge(client, "ada")
    first, second = (
        answer_challenge(client, challenge, write_clip(0, 3, PROMPT)) for _ in range(2)
    )
    assert first.json() == {"name": "ada", "decision": "accept", "reason": "recognized"}
    assert second.status_code == 404


def test_kiosk_cannot_distinguish_unknown_name_from_impostor(client, write_clip):
    enrolled, unknown = (
        answer_challenge(client, request_challenge(client, name), write_clip(0, 3, PROMPT)).json()
        for name in ("cleo", "nobody")
    )
    assert enrolled | {"name": "nobody"} == unknown


def test_repeated_failures_trigger_backoff(client, write_clip):
    challenge = request_challenge(client, "ben")
    assert answer_challenge(client, challenge, write_clip(2, 3)).json()["decision"] == "reject"
    responses = [request_challenge(client, "ben") for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert int(responses[-1].headers["Retry-After"]) >= 1


def test_text_without_words_does_not_skip_prompt_check(client, write_clip):
    fields, files = {"name": "ada", "text": " "}, create_clip_fields(write_clip(0, 3))
    assert client.post("/v1/verify", data=fields, files=files).status_code == 422


def test_invalid_clip_error_includes_filename(client):
    response = client.post("/v1/identify", files={"clip": ("notes.txt", b"not a video")})
    assert response.status_code == 422
    assert response.json()["error"].startswith("notes.txt: ")


def test_full_queue_returns_503_and_health_check_passes(client):
    def wait_for_status(expected):
        for _ in range(200):
            if (response := client.get("/v1/prompts")).status_code == expected:
                return response
            time.sleep(0.05)
        pytest.fail(f"timed out waiting for status {expected}")

    connections = [start_upload(client.base_url, "Content-Length: 99") for _ in range(3)]
    assert wait_for_status(503).headers["Retry-After"] == "1"
    assert client.get("/healthz").status_code == 200
    for connection in connections:
        connection.close()
    wait_for_status(200)


def test_schemathesis_finds_no_server_error(tmp_path):
    with run_service(tmp_path / "empty.db") as url:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
        command += ["--checks=not_a_server_error", "--phases=coverage,fuzzing"]
        command += ["--max-examples=15", "--seed=0", "-H", f"Authorization: Bearer {ADMIN_TOKEN}"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        operation_count = len(list_operations(url))
    assert process.returncode == 0, process.stdout + process.stderr
    assert f"Tested: {operation_count}" in process.stdout


def test_serve_prints_url_and_drains_requests_on_sigterm(enrolled_gallery, write_clip):
    command = [sys.executable, "-m", "talkprint", "serve", "--port=0", "--jobs=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--gallery", enrolled_gallery.path], **pipes) as server:
        line = server.stdout.readline()
        url, token = re.search(r"(http://127.0.0.1:\d+)/#token=(.+)", line).groups()
        assert httpx.get(f"{url}/healthz", timeout=120).is_success
        request = httpx.Request("POST", url, files=create_clip_fields(write_clip(1, 3)))

        def generate_interrupted_body():
            yield request.read()[:100]
            httpx.get(f"{url}/healthz")  # once this returns, the upload is in flight
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            yield request.read()[100:]

        headers = create_auth_header(token) | {"Content-Type": request.headers["Content-Type"]}
        response = httpx.post(
            f"{url}/v1/identify", content=generate_interrupted_body(), headers=headers, timeout=60
        )
        log = server.communicate(timeout=60)[1]
    assert response.json()["name"] == "ben"
    assert "POST /v1/identify 200" in log
    assert token not in log
    assert "Traceback" not in log
