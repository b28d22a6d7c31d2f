"""Runs a batch of requests, extracting each distinct clip once."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from talkprint.core.results import Failure
from talkprint.corpus import Entry
from talkprint.errors import TalkprintError
from talkprint.features import ClipFeatures
from talkprint.media import ClipLike, Excerpt, FeatureArrays, get_clip_name
from talkprint.recognition import ProbeFeatures, RecognitionPipeline
from talkprint.workers import Workers

type ProbeGetter = Callable[[str | None], ProbeFeatures]
"""Returns one clip's probe features for a text, extracting on the first call."""


def run_batch[Result](
    handle_entry: Callable[[Entry, ProbeGetter], Result],
    entries: Sequence[Entry],
    pipeline: RecognitionPipeline,
    workers: Workers,
) -> Iterator[Result | Failure]:
    """Yield the results in the entries' order, each as soon as it is ready."""
    requests_by_clip: dict[Hashable, dict[Hashable, Entry]] = {}
    for entry in entries:
        requests_by_clip.setdefault(get_clip_key(entry.clip), {})[_get_request_key(entry)] = entry

    def handle_clip(requests: dict[Hashable, Entry]) -> dict[Hashable, Result | Failure]:
        clip = next(iter(requests.values())).clip
        get_probe = create_probe_getter(pipeline, clip)
        results: dict[Hashable, Result | Failure] = {}
        for key, entry in requests.items():
            try:
                results[key] = handle_entry(entry, get_probe)
            except TalkprintError as error:
                results[key] = Failure(get_clip_name(clip), str(error), error.causes)
        return results

    jobs = list(requests_by_clip.values())
    workers = workers.configure_for_clips([next(iter(job.values())).clip for job in jobs])
    pending = workers.map(handle_clip, jobs, "Scoring")
    completed: dict[Hashable, Result | Failure] = {}
    for key in map(_get_request_key, entries):
        if key not in completed:
            completed |= next(pending)
        yield completed[key]
    next(pending, None)  # shuts the workers down


def create_probe_getter(pipeline: RecognitionPipeline, clip: ClipLike) -> ProbeGetter:
    @cache
    def get_clip_features() -> ClipFeatures:
        return pipeline.extract_clip(clip)

    return cache(lambda text: pipeline.extract_probe(get_clip_features(), text))


def get_clip_key(clip: ClipLike) -> Hashable:
    """Return a key that is equal for two mentions of one clip."""
    if isinstance(clip, str | os.PathLike):
        return os.fspath(clip)
    return clip if isinstance(clip, Excerpt | FeatureArrays) else id(clip)


def _get_request_key(entry: Entry) -> Hashable:
    return get_clip_key(entry.clip), entry.speaker, entry.text


def list_clips(clips: ClipLike | Iterable[ClipLike]) -> list[Any]:
    """Return one clip or several as a list. Strings and open files are iterable, but one clip."""
    is_one_clip = isinstance(clips, str | bytes) or hasattr(clips, "read")
    return list(clips) if isinstance(clips, Iterable) and not is_one_clip else [clips]
