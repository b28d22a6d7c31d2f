"""The FastAPI application factory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

import talkprint
from talkprint.errors import GalleryError, NotEnrolledError, TalkprintError
from talkprint.service.job_queue import JobQueue
from talkprint.service.middleware import (
    AuthMiddleware,
    LimitMiddleware,
    MonitoringMiddleware,
    create_error_response,
)
from talkprint.service.pool import Pool
from talkprint.service.routes import create_router
from talkprint.service.settings import Settings
from talkprint.service.validation import reject_ignored_parameters

PAGE_DIRECTORY = Path(__file__).with_name("page")
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; media-src 'self' blob:; base-uri 'none'; form-action 'none'"
)
ERROR_STATUS_CODES = {NotEnrolledError: 404, GalleryError: 409, TalkprintError: 422}


def create_app(settings: Settings) -> FastAPI:
    """Return the ASGI application. Its lifespan starts and stops the worker processes."""
    pool, queue, registry = Pool(settings), JobQueue(settings), CollectorRegistry()

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with pool.manage_lifespan(), queue.manage_lifespan():
            yield

    app = FastAPIOffline(
        title="talkprint",
        version=talkprint.__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        # FastAPI would pass URLs and form values to any OpenTelemetry exporter in the environment.
        telemetry=dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False),
        lifespan=manage_lifespan,
        dependencies=[Depends(reject_ignored_parameters)],
    )
    app.include_router(create_router(settings, pool, queue))
    app.mount("/page", StaticFiles(directory=PAGE_DIRECTORY))
    # The middleware added last runs first.
    app.add_middleware(LimitMiddleware, settings=settings)
    app.add_middleware(AuthMiddleware, settings=settings)
    app.add_middleware(MonitoringMiddleware, registry=registry)

    @app.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY}
        return FileResponse(PAGE_DIRECTORY / "index.html", headers=headers)

    @app.get("/healthz")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", include_in_schema=False)
    async def get_metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        return create_error_response(error)

    @app.exception_handler(TalkprintError)
    async def handle_talkprint_error(request: Request, error: TalkprintError) -> Response:
        status = next(code for cls, code in ERROR_STATUS_CODES.items() if isinstance(error, cls))
        return create_error_response(HTTPException(status, str(error)))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        messages = (
            f"{'.'.join(map(str, item['loc'][1:] or item['loc']))}: {item['msg']}"
            for item in error.errors()
        )
        return create_error_response(HTTPException(422, "; ".join(messages)))

    return app
