import gc

import pytest
from serving import CHUNKED_HEADER, run_service, send_raw_upload, start_upload

pytestmark = pytest.mark.filterwarnings("error::ResourceWarning")


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    gallery_path = tmp_path_factory.mktemp("uploads") / "empty.db"
    with run_service(gallery_path, max_upload_bytes=2 << 20, upload_timeout_seconds=2) as url:
        yield url


def test_excessive_content_length_is_rejected_before_body(base_url):
    with start_upload(base_url, "Content-Length: 9999999999") as connection:
        assert b" 413 " in connection.recv(99)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("headers", "expected_statuses"),
    [
        ("Content-Length: 9999999999", [413]),
        (CHUNKED_HEADER, [413]),
        (f"Content-Length: 99\r\n{CHUNKED_HEADER}", [400, 413]),
        ("Content-Length: 99", [400]),
    ],
    ids=["declared", "chunked", "chunked-understated", "understated"],
)
def test_oversized_upload_is_aborted_early(base_url, headers, expected_statuses):
    status, sent_megabytes = send_raw_upload(base_url, headers, megabytes=500)
    assert status in expected_statuses
    assert sent_megabytes < 100
    gc.collect()  # an unclosed temporary file would warn here


def test_stalled_upload_times_out(base_url):
    assert send_raw_upload(base_url, "Content-Length: 9999", megabytes=0) == (408, 0)
