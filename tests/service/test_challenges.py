import pytest
from starlette.exceptions import HTTPException

from talkprint.service.challenges import ChallengeStore


class FakeClock:
    now = 0

    def __call__(self):
        return self.now


def test_challenge_expires_after_ttl():
    store = ChallengeStore(60, clock := FakeClock())
    first, second = (store.issue_challenge(name, "1234") for name in ("ada", "ben"))
    clock.now = 59
    assert store.consume_challenge(first.id).name == "ada"
    clock.now = 61
    with pytest.raises(HTTPException) as error:
        store.consume_challenge(second.id)
    assert error.value.status_code == 404


def test_backoff_is_exponential_capped_per_name_and_reset_by_success():
    store, delays = ChallengeStore(60, clock := FakeClock()), []
    while len(delays) < 10:
        try:
            store.issue_challenge("ada", "1234")
        except HTTPException as error:
            delays.append(int(error.headers["Retry-After"]))
            store.issue_challenge(f"other-{len(delays)}", "1234")
            clock.now += delays[-1]
    assert delays == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    store.reset_attempts("ada")
    assert len({store.issue_challenge("ada", "1234").id for _ in range(3)}) == 3
