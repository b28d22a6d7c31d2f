"""Single-use random prompts bound to one claim, with exponential backoff for each name."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from starlette.exceptions import HTTPException

MAX_ATTEMPTS_BEFORE_BACKOFF = 3
MAX_BACKOFF_SECONDS = 300
ATTEMPT_TTL_SECONDS = 3600
MAX_ENTRY_COUNT = 100_000  # of pending challenges, and of names with failed attempts


@dataclass(frozen=True)
class Challenge:
    id: str
    name: str
    prompt: str
    ttl_seconds: float


class ChallengeStore:
    """Both dictionaries are ordered by timestamp, so expired entries are always at the front."""

    def __init__(self, ttl_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._ttl_seconds, self._clock = ttl_seconds, clock
        self._pending: dict[str, tuple[float, Challenge]] = {}
        self._attempts: dict[str, tuple[float, int]] = {}

    def issue_challenge(self, name: str, prompt: str) -> Challenge:
        """Create a challenge, which counts as an attempt.

        Otherwise a client could request prompts until one matches a recording.

        Raises:
            HTTPException: 429 while `name` is in backoff; 503 at MAX_ENTRY_COUNT.
        """
        self._remove_expired_entries()
        last_time, attempt_count = self._attempts.get(name, (0.0, 0))
        exponent = min(attempt_count - MAX_ATTEMPTS_BEFORE_BACKOFF + 1, 20)
        remaining_seconds = last_time + min(2**exponent, MAX_BACKOFF_SECONDS) - self._clock()
        if attempt_count >= MAX_ATTEMPTS_BEFORE_BACKOFF and remaining_seconds > 0:
            message = "Too many failed attempts for this name."
            raise _create_retry_error(429, message, remaining_seconds)
        if max(len(self._pending), len(self._attempts)) >= MAX_ENTRY_COUNT:
            raise _create_retry_error(503, "Too many challenges are pending.", self._ttl_seconds)
        self._attempts.pop(name, None)
        self._attempts[name] = self._clock(), attempt_count + 1
        challenge = Challenge(secrets.token_urlsafe(16), name, prompt, self._ttl_seconds)
        self._pending[challenge.id] = self._clock(), challenge
        return challenge

    def consume_challenge(self, challenge_id: str) -> Challenge:
        """Remove and return a pending challenge, or raise HTTPException 404."""
        self._remove_expired_entries()
        if challenge_id not in self._pending:
            raise HTTPException(404, "The challenge is unknown, used or expired. Request another.")
        return self._pending.pop(challenge_id)[1]

    def reset_attempts(self, name: str) -> None:
        self._attempts.pop(name, None)

    def _remove_expired_entries(self) -> None:
        for table, ttl in (self._pending, self._ttl_seconds), (self._attempts, ATTEMPT_TTL_SECONDS):
            while table and table[oldest_key := next(iter(table))][0] + ttl < self._clock():
                del table[oldest_key]


def _create_retry_error(status: int, message: str, delay_seconds: float) -> HTTPException:
    delay = math.ceil(delay_seconds)
    return HTTPException(status, f"{message} Try again in {delay} s.", {"Retry-After": str(delay)})
