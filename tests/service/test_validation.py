"""No route ignores a parameter."""

import re
from typing import Annotated

import httpx
import pytest
from fastapi import Form, HTTPException
from fastapi.testclient import TestClient
from serving import ADMIN_TOKEN, KIOSK_TOKEN, create_auth_header

from talkprint.service.app import create_app
from talkprint.service.settings import Settings

CLIP = ("clip", ("clip.mp4", b"content"))
HANDLER_REACHED = 418


@pytest.fixture
def client(tmp_path, monkeypatch):
    """A client of an application without workers: a task gives the status HANDLER_REACHED."""

    async def fail_task(*args, **kwargs):
        raise HTTPException(HANDLER_REACHED)

    monkeypatch.setattr("talkprint.service.pool.Pool.run_task", fail_task)
    app = create_app(Settings(tmp_path / "g.db", ADMIN_TOKEN, KIOSK_TOKEN))
    return TestClient(app, headers=create_auth_header(ADMIN_TOKEN))


def list_operations(client):
    """Yield the method, a concrete URL and the request media types of every route."""
    for path, operations in client.app.openapi()["paths"].items():
        for method, operation in operations.items():
            media_types = operation.get("requestBody", {}).get("content", {})
            yield method, re.sub(r"\{.*?\}", "x", path), media_types
    yield from [("get", "/", {}), ("get", "/metrics", {})]


def post_verify(client, *fields, query=""):
    parts = [(name, (None, value)) for name, value in [("name", "ada"), *fields]]
    return client.post(f"/v1/verify{query}", files=[CLIP, *parts])


def get_error(response):
    assert response.status_code == 422, response.request.url
    return response.json()["error"]


def test_every_route_rejects_unknown_parameters(client):
    operations = list(list_operations(client))
    assert len(operations) >= 12
    for method, url, media_types in operations:
        assert "'bogus'" in get_error(client.request(method, url, params={"bogus": 1}))
        form_error = get_error(client.request(method, url, files={"bogus": (None, "1")}))
        assert "'bogus'" in form_error or "multipart/form-data" not in media_types
        json_error = get_error(client.request(method, url, json={"name": "ada", "bogus": 1}))
        assert "'bogus'" in json_error or not media_types


def test_new_route_is_validated_without_extra_code(client):
    @client.app.post("/v1/new/{key}")
    def handle_request(key: str, size: Annotated[int, Form()] = 0, page: int = 0):
        return [key, size, page]

    assert client.post("/v1/new/a?page=2", data={"size": 3}).json() == ["a", 3, 2]
    assert "mean 'size'" in get_error(client.post("/v1/new/a", data={"sise": 3}))
    assert "'page'" in get_error(client.post("/v1/new/a", data={"page": 3}))
    assert "'page'" in get_error(client.post("/v1/new/a?page=1&page=2"))
    assert "'key'" in get_error(client.post("/v1/new/a?key=b"))
    assert "'size'" in get_error(client.post("/v1/new/a", json={"size": 3}))
    get_error(client.post("/v1/new/a", content=b"size=3", headers={"Content-Type": "text/plain"}))


def test_valid_request_reaches_handler(client):
    response = post_verify(client, ("text", "1234"), ("false_match_rate", "1e-6"))
    assert response.status_code == HANDLER_REACHED


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("prompt", "text"),
        ("Text", "text"),
        ("false_accept_rate", "false_match_rate"),
        ("falseMatchRate", "false_match_rate"),
        ("voice-only", "voice_only"),
    ],
)
def test_unknown_field_suggests_nearest_name(client, name, expected):
    assert f"mean {expected!r}" in get_error(post_verify(client, (name, "1234")))


@pytest.mark.parametrize(
    ("fields", "query"),
    [
        ([], "?false_match_rate=1e-6"),
        ([], "?text"),
        ([("text", "1234"), ("text", "5678")], ""),
        ([("false_match_rate", "1e-6"), ("false_match_rate", "0.1")], ""),
        ([("text", "")], ""),
        ([("false_match_rate", "")], ""),
    ],
)
def test_misplaced_repeated_or_empty_field_is_rejected(client, fields, query):
    name = fields[0][0] if fields else query[1:].partition("=")[0]
    assert repr(name) in get_error(post_verify(client, *fields, query=query))


def test_repeatable_fields_are_accepted(client):
    fields = {"name": "ada", "text": ["1234", ""]}
    response = client.post("/v1/people", data=fields, files=[CLIP, CLIP])
    assert response.status_code == HANDLER_REACHED


def test_duplicate_json_key_is_rejected(client):
    body, headers = b'{"name": "ada", "name": "ben"}', {"Content-Type": "application/json"}
    assert "'name'" in get_error(client.post("/v1/challenges", content=body, headers=headers))


def test_truncated_form_does_not_drop_last_field(client):
    parts = [CLIP, ("name", (None, "ada")), ("text", (None, "1234"))]
    request = httpx.Request("POST", "/", files=parts)
    body = request.read().rpartition(b"\r\n--")[0]
    headers = {"Content-Type": request.headers["Content-Type"]}
    assert client.post("/v1/verify", content=body, headers=headers).status_code == 400


def test_rejected_request_does_not_consume_challenge_or_attempt(client):
    for _ in range(5):
        get_error(client.post("/v1/challenges", json={"name": "ada", "digits": 8}))
    url = f"/v1/challenges/{client.post('/v1/challenges', json={'name': 'ada'}).json()['id']}"
    get_error(client.post(url, files=[CLIP], data={"false_match_rate": "1e-6"}))
    get_error(client.post(url, files=[CLIP, CLIP]))
    get_error(client.post(url))
    assert [client.post(url, files=[CLIP]).status_code for _ in range(2)] == [HANDLER_REACHED, 404]
