"""A real service on a free loopback port, and raw-socket uploads to it."""

import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import uvicorn

from talkprint.service.app import create_app
from talkprint.service.settings import Settings

ADMIN_TOKEN, KIOSK_TOKEN = "test-administrator-token", "test-kiosk-access-token"
CHUNKED_HEADER = "Transfer-Encoding: chunked"
PART_HEADER = b'--b\r\nContent-Disposition: form-data; name="clip"; filename="x"\r\n\r\n'


def create_auth_header(token):
    return {"Authorization": f"Bearer {token}"}


def create_clip_fields(*paths):
    return [("clip", (path.name, path.read_bytes())) for path in paths]


@contextmanager
def run_service(gallery_path, **options):
    """Yield the base URL of a service whose Settings are overridden by `options`."""
    app = create_app(
        Settings(gallery_path, ADMIN_TOKEN, KIOSK_TOKEN, **{"worker_count": 1} | options)
    )
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.05)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def open_admin_client(gallery_path, **options):
    """Yield an HTTP client of a new service, with the administrator's token."""
    with (
        run_service(gallery_path, **options) as url,
        httpx.Client(base_url=url, headers=create_auth_header(ADMIN_TOKEN), timeout=120) as client,
    ):
        yield client


def start_upload(base_url, headers):
    """Send request headers over a socket, since HTTP clients refuse a false Content-Length."""
    url = urlsplit(str(base_url))
    connection = socket.create_connection((url.hostname, url.port), 20)
    connection.sendall(
        f"POST /v1/identify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n"
        f"Content-Type: multipart/form-data; boundary=b\r\n{headers}\r\n\r\n".encode()
    )
    return connection


def send_raw_upload(base_url, headers, megabytes):
    """Write the body, then read. Return the status and the megabytes sent before a disconnect."""
    chunks, sent_megabytes = [PART_HEADER, bytes(1 << 20)], 0
    if CHUNKED_HEADER in headers:
        chunks = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks]
    with start_upload(base_url, headers) as connection:
        with suppress(ConnectionError):
            connection.sendall(chunks[0])
            while sent_megabytes < megabytes:
                connection.sendall(chunks[1])
                sent_megabytes += 1
        return int(connection.recv(99).split()[1]), sent_megabytes
