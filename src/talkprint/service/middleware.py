"""ASGI middleware: authentication, request limits, logs, metrics and security headers."""

import asyncio
import logging
import secrets
import time

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from talkprint.service.settings import Settings

logger = logging.getLogger(__name__)

LOGGED_METHODS = "GET", "POST", "DELETE"
SECURITY_HEADERS = {
    b"cache-control": b"no-store",
    b"referrer-policy": b"no-referrer",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
}
# Without it the server drains the body, and a client that writes before it reads gets no response.
CLOSE_CONNECTION = {"Connection": "close"}


def create_error_response(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class AuthMiddleware:
    """Checks the bearer token of a /v1 request before its body is read, and sets `is_admin`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_api_request(scope):
            try:
                scope.setdefault("state", {})["is_admin"] = self._authorize_request(scope)
            except HTTPException as error:
                return await create_error_response(error)(scope, receive, send)
        await self._app(scope, receive, send)

    def _authorize_request(self, scope: Scope) -> bool:
        """Return whether the token is the administrator's. Raise 401 or 403 if access is denied."""
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        is_admin, is_kiosk = (
            scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), expected.encode())
            for expected in (self._settings.admin_token, self._settings.kiosk_token)
        )
        if not (is_admin or is_kiosk):
            message = "A valid token is required. Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if not (is_admin or scope["path"].startswith("/v1/challenges")):
            raise HTTPException(403, "The kiosk token is valid only for /v1/challenges.")
        return is_admin


class LimitMiddleware:
    """Bounds the number of /v1 requests in flight, and the size and duration of each upload."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings, self._in_flight_count = app, settings, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_api_request(scope):
            return await self._app(scope, receive, send)
        headers, settings = Headers(scope=scope), self._settings
        max_bytes, timeout = settings.max_upload_bytes, settings.upload_timeout_seconds
        if scope["path"] == "/v1/diarize":
            max_bytes, timeout = settings.max_recording_bytes, settings.recording_timeout_seconds
        if int(headers.get("content-length", 0)) > max_bytes:
            return await create_error_response(_create_size_error(max_bytes))(scope, receive, send)
        if self._in_flight_count >= settings.worker_count * settings.max_requests_per_worker:
            error = HTTPException(503, "The service is busy. Try again.", {"Retry-After": "1"})
            return await create_error_response(error)(scope, receive, send)
        receive = _require_closing_boundary(_limit_body(receive, max_bytes, timeout), headers)
        self._in_flight_count += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._in_flight_count -= 1


class MonitoringMiddleware:
    """Logs and times every request, and adds SECURITY_HEADERS to every response.

    Logs and metrics contain the route template, never a person's name, a token or a file name.
    """

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        ProcessCollector(registry=registry)
        self._app = app
        self._latency = Histogram(
            "talkprint_request_seconds",
            "Request latency",
            ["method", "route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = time.perf_counter(), 500

        async def send_message(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", []), *SECURITY_HEADERS.items()]
            await send(message)

        try:
            await self._app(scope, receive, send_message)
        finally:
            seconds = time.perf_counter() - start_time
            route = getattr(scope.get("route"), "path", "-")
            method = scope["method"] if scope["method"] in LOGGED_METHODS else "-"
            self._latency.labels(method, route, status).observe(seconds)
            logger.info("%s %s %d %.0f ms", method, route, status, 1000 * seconds)


def _is_api_request(scope: Scope) -> bool:
    return scope["type"] == "http" and scope["path"].startswith("/v1")


def _create_size_error(max_bytes: int) -> HTTPException:
    message = f"The upload is over {max_bytes >> 20} MB. Send a shorter clip."
    return HTTPException(413, message, CLOSE_CONNECTION)


def _limit_body(receive: Receive, max_bytes: int, timeout: float) -> Receive:
    """Raise 413 after `max_bytes` and 408 after `timeout` seconds, whatever Content-Length says."""
    byte_count, deadline = 0, asyncio.get_running_loop().time() + timeout

    async def receive_message() -> Message:
        nonlocal byte_count
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            detail = f"The upload timed out after {timeout:g} s. Send it again."
            raise HTTPException(408, detail, CLOSE_CONNECTION) from None
        byte_count += len(message.get("body", b""))
        if byte_count > max_bytes:
            raise _create_size_error(max_bytes)
        return message

    return receive_message


def _require_closing_boundary(receive: Receive, headers: Headers) -> Receive:
    """Raise 400 at the end of a truncated multipart body.

    Starlette would drop the incomplete part, which may be the prompt, and leave its file open.
    """
    media_type, parameters = parse_options_header(headers.get("content-type"))
    if media_type != b"multipart/form-data" or b"boundary" not in parameters:
        return receive
    delimiter = b"\r\n--%s--" % parameters[b"boundary"]
    window, is_complete = b"\r\n", False

    async def receive_message() -> Message:
        nonlocal window, is_complete
        message = await receive()
        if message["type"] == "http.request" and not is_complete:
            window = window[-len(delimiter) :] + message.get("body", b"")
            is_complete = delimiter in window
            if not is_complete and not message.get("more_body"):
                raise HTTPException(400, "The multipart body has no closing boundary. Resend it.")
        return message

    return receive_message
