"""The `serve` command."""

import logging
import os
from typing import Annotated

from typer import Option

from talkprint.cli import options
from talkprint.cli.output import configure_logging, print_message
from talkprint.errors import TalkprintError

MIN_TOKEN_LENGTH = 16
TOKEN_VARIABLES = {"admin": "TALKPRINT_ADMIN_TOKEN", "kiosk": "TALKPRINT_KIOSK_TOKEN"}


def run_server(
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The TCP port; 0 selects a free one.")
    ] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    challenge_digits: Annotated[
        int,
        Option(min=4, max=20, metavar="N", help="Each digit makes a replay ten times less likely."),
    ] = 5,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    jobs: options.Jobs = None,
    verbose: options.Verbose = False,
) -> None:
    """Serve the web page and the HTTP API.

    Tokens are read from TALKPRINT_ADMIN_TOKEN and TALKPRINT_KIOSK_TOKEN, or generated and printed.
    """
    import secrets
    import socket

    from talkprint import Gallery
    from talkprint.workers import get_cpu_count

    try:
        import uvicorn

        from talkprint.service.app import create_app
        from talkprint.service.settings import Settings
    except ImportError as error:
        raise TalkprintError("`serve` requires the extra: pip install '.[service]'.") from error

    configured_tokens = {role: _read_token(name) for role, name in TOKEN_VARIABLES.items()}
    tokens = {role: token or secrets.token_urlsafe(24) for role, token in configured_tokens.items()}
    if tokens["admin"] == tokens["kiosk"]:
        raise TalkprintError(f"{' and '.join(TOKEN_VARIABLES.values())} are equal. Change one.")
    with Gallery(gallery_path, models=models) as gallery:
        print_message(f"{gallery_path} uses {gallery.uses}.")
        if not gallery.people() and (note := gallery.models_note):
            print_message(note)
    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TalkprintError(f"{host}:{port}: {error.strerror}. Choose another --port.") from error
    url = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}/"
    for role, variable in TOKEN_VARIABLES.items():
        # Browsers do not send the URL fragment, so the token reaches no proxy log.
        token = f"${variable}" if configured_tokens[role] else tokens[role]
        print(f"{role.capitalize()}: {url}#token={token}", flush=True)
    configure_logging(logging.INFO)
    worker_count = jobs or get_cpu_count()
    settings = Settings(
        gallery_path,
        tokens["admin"],
        tokens["kiosk"],
        models,
        worker_count,
        challenge_digit_count=challenge_digits,
    )
    config = uvicorn.Config(create_app(settings), log_level="warning", access_log=False)
    uvicorn.Server(config).run([listener])


def _read_token(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if token and (len(token) < MIN_TOKEN_LENGTH or not token.isascii()):
        raise TalkprintError(f"{variable} must have at least {MIN_TOKEN_LENGTH} ASCII characters.")
    return token or None
