"""The service's configuration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from talkprint.recognition import DEFAULT_DIGIT_COUNT, random_prompt


@dataclass(frozen=True)
class Settings:
    gallery_path: Path
    admin_token: str = field(repr=False)
    kiosk_token: str = field(repr=False)
    model_directory: Path | None = None
    worker_count: int = 2
    max_requests_per_worker: int = 16
    """In flight. Further requests get 503."""
    max_upload_bytes: int = 128 << 20
    upload_timeout_seconds: float = 120
    task_timeout_seconds: float = 120
    max_recording_bytes: int = 4 << 30
    """For /v1/diarize, in place of `max_upload_bytes`."""
    recording_timeout_seconds: float = 1800
    max_running_jobs: int = 1
    max_pending_jobs: int = 8
    """Queued or running."""
    max_stored_jobs: int = 256
    job_stall_timeout_seconds: float = 900
    """A job that reports no progress for this long is killed."""
    job_ttl_seconds: float = 3600
    """From the end of a job until its result is erased."""
    challenge_ttl_seconds: float = 60
    challenge_digit_count: int = DEFAULT_DIGIT_COUNT
    generate_prompt: Callable[[int], str] = random_prompt
    """Returns a prompt with the given word count."""
