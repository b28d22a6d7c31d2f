"""Time to reject a clip or an upload that exceeds a limit which its header does not declare."""

import sys
import tempfile
import time
from pathlib import Path

from common import print_markdown
from paths import DATA

from talkprint.features import extract_features
from talkprint.media import MAX_DURATION, MediaError
from talkprint.service.settings import Settings

sys.path.extend(
    str(Path(__file__).parents[1] / "tests" / part) for part in ("", "media", "service")
)
from oversized_files import LONG_FILE_WRITERS, write_growing_video
from serving import CHUNKED_HEADER, run_service, send_raw_upload

SOURCE = DATA / "grid/s1/bbas3a.mp4"
OVERSIZED_FRAME = 8448, 4400
SENT_MEGABYTES = 1024


def measure_rejection(label, path):
    start = time.perf_counter()
    try:
        extract_features(path)
        outcome = "not rejected"
    except MediaError as error:
        outcome = error.cause
    seconds, megabytes = time.perf_counter() - start, path.stat().st_size / 2**20
    path.unlink()
    return label, f"{megabytes:.0f}", outcome, f"{seconds:.2f}"


def measure_clips(directory):
    extract_features(SOURCE)  # loads the models
    for label, write_file in LONG_FILE_WRITERS.items():
        yield measure_rejection(
            f"{label}, 61 minutes", write_file(SOURCE, directory, int(MAX_DURATION) + 60)
        )
    for name, codec, label in ("a.ts", "libx264", "H.264"), ("a.webm", "libvpx", "VP8"):
        path = write_growing_video(directory / name, codec, 600, OVERSIZED_FRAME)
        yield measure_rejection(f"{label} that grows past 8K after 10 minutes", path)
    path = write_growing_video(directory / "a.ivf", "libvpx", 0, OVERSIZED_FRAME)
    yield measure_rejection("VP8 past 8K that declares 64x64", path)


def measure_uploads(directory):
    with run_service(directory / "g.db") as address:
        for label, headers in (
            ("that declares its length", f"Content-Length: {SENT_MEGABYTES << 20}"),
            ("that declares 99 bytes", "Content-Length: 99"),
            ("in chunks, with no length", CHUNKED_HEADER),
        ):
            start = time.perf_counter()
            status, _ = send_raw_upload(address, headers, SENT_MEGABYTES)
            yield f"Upload {label}", SENT_MEGABYTES, status, f"{time.perf_counter() - start:.2f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print_markdown(
            "Rejections. Long files repeat a clip of grid; large frames are synthetic. "
            f"Uploads go to a local service that allows {Settings.max_upload_bytes >> 20} MB.",
            ["Input", "MB", "Cause", "Seconds"],
            [*measure_clips(Path(temporary)), *measure_uploads(Path(temporary))],
        )
