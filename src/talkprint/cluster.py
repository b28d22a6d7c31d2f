"""Runs jobs on a Dask cluster whose nodes have the same talkprint version and file paths."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial
from importlib.util import find_spec
from operator import is_
from pathlib import Path
from typing import Any

from talkprint.errors import TalkprintError
from talkprint.workers import Workers

try:
    from distributed import Client, Future, KilledWorker
except ImportError as error:
    raise TalkprintError(
        "--scheduler needs Dask. Install it with `pip install '.[dask]'`."
    ) from error

_MAX_PENDING_JOBS = 512  # keeps a cluster busy, and bounds the memory of unconsumed results


@dataclass(frozen=True)
class Cluster(Workers):
    """Runs jobs on Dask, which reruns the jobs of a worker that dies.

    The mapped function is transferred once per batch, and so is any object that several tuple
    jobs share. Pass files as `Path` objects, so that relative paths can be resolved.

    Attributes:
        address: The scheduler's, as in tcp://HOST:PORT.
        timeout: Seconds to wait for the scheduler, and then for its first worker.
    """

    address: str = field(kw_only=True)
    timeout: float = field(default=10, kw_only=True)

    @contextmanager
    def _submit_jobs(self, function: Callable, jobs: Sequence) -> Iterator[Iterator]:
        with closing(self._connect_client()) as client:
            self._validate_nodes(client)
            calls = _prepare_calls(client, function, jobs)
            executor = client.get_executor(pure=False)
            try:
                # The base class's `map`, because Dask's override has no `buffersize`.
                yield Executor.map(executor, _run_call, calls, buffersize=_MAX_PENDING_JOBS)
            except (KilledWorker, CancelledError) as error:
                raise TalkprintError(
                    f"{self.address}: the cluster lost a job ({error}). Check its logs, then retry."
                ) from error

    def _connect_client(self) -> Client:
        try:
            return Client(self.address, timeout=self.timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            raise TalkprintError(
                f"{self.address}: no Dask scheduler answers within {self.timeout:g} s. Start one "
                "with `dask scheduler`, and pass its address as tcp://HOST:PORT."
            ) from error

    def _validate_nodes(self, client: Client) -> None:
        try:
            client.wait_for_workers(1, self.timeout)
        except TimeoutError as error:
            raise TalkprintError(
                f"{self.address}: the scheduler has no workers. Start some with "
                "`dask worker ADDRESS`."
            ) from error
        # The scheduler deserializes the task graph, so it needs the package too.
        specs = {"the scheduler": client.run_on_scheduler(find_spec, "talkprint")}
        specs |= {f"worker {k}": spec for k, spec in client.run(find_spec, "talkprint").items()}
        for node, spec in specs.items():
            if spec is None:
                raise TalkprintError(
                    f"{self.address}: talkprint is not installed on {node}. "
                    "Install the same version there, and restart it."
                )


class _Opaque:
    """Hides `value` from Dask, which would traverse and rebuild containers and dataclasses."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _prepare_calls(client: Client, function: Callable, jobs: Sequence) -> Iterator[list]:
    """Yield the argument of `_run_call` for each job, with a future for each shared object."""
    calls = [(function, *job) if type(job) is tuple else (function, job) for job in jobs]
    reference_counts = Counter(id(value) for call in calls for value in call)
    futures: dict[int, Future] = {}
    resolved: dict[int, Any] = {}

    def wrap_value(value: Any) -> _Opaque | Future:
        if reference_counts[id(value)] == 1 or isinstance(value, str | int | float | None):
            return _Opaque(_resolve_paths(value, resolved))
        if id(value) not in futures:
            # Unlike scattered data, a task's result is recomputed if its worker dies.
            wrapped = _Opaque(_resolve_paths(value, resolved))
            futures[id(value)] = client.submit(_share_object, wrapped, pure=False)
        return futures[id(value)]

    for job, call in zip(jobs, calls, strict=True):
        yield [type(job) is tuple, *map(wrap_value, call)]


def _share_object(wrapped: _Opaque) -> _Opaque:
    return wrapped


def _run_call(call: list) -> Any:
    is_tuple, *wrapped = call
    function, *elements = (item.value for item in wrapped)
    return function(tuple(elements) if is_tuple else elements[0])


def _resolve_paths(value: Any, resolved: dict[int, Any]) -> Any:
    """Return `value` with absolute paths, since a worker has another working directory.

    Only the containers of a relative path are copied. `resolved` memoizes dataclasses by id,
    because constructing one may be expensive: a noise source hashes all its files.
    """
    if isinstance(value, Path):
        return value if value.is_absolute() else value.absolute()
    if type(value) in (tuple, list):
        items = [_resolve_paths(item, resolved) for item in value]
        return value if all(map(is_, items, value, strict=True)) else type(value)(items)
    if isinstance(value, partial):
        keywords = {name: _resolve_paths(item, resolved) for name, item in value.keywords.items()}
        return partial(value.func, *_resolve_paths(value.args, resolved), **keywords)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    if id(value) not in resolved:
        current = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
        changes = {
            name: new
            for name, old in current.items()
            if (new := _resolve_paths(old, resolved)) is not old
        }
        resolved[id(value)] = replace(value, **changes) if changes else value
    return resolved[id(value)]
