"""Speaker labels and recording IDs for output files, and the speakers of a transcript's cues."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import PurePath

import numpy as np

from talkprint.diarization.types import Diarization, Speaker

MAX_CUE_DISTANCE_SECONDS = 0.5  # from a cue that overlaps no turn to its speaker's nearest turn


def replace_whitespace(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f]", "_", text)


def assign_labels(result: Diarization, encode: Callable[[str], str] = str) -> dict[str, str]:
    """Map each `speaker_N` to `encode` of its name, or to itself if it has no name.

    Different people never share a label, even if one is enrolled as "speaker_1".
    """
    names = list(dict.fromkeys(speaker.name for speaker in result.speakers if speaker.name))
    unnamed = [speaker.speaker for speaker in result.speakers if not speaker.name]
    labels = _make_unique([*map(encode, names), *unnamed])
    label_by_name = dict(zip(names, labels, strict=False))
    named = {item.speaker: label_by_name[item.name] for item in result.speakers if item.name}
    return named | dict(zip(unnamed, labels[len(names) :], strict=True))


def create_recording_ids(clips: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Return a distinct ID without whitespace for each file.

    It is the file's stem or, if two files share that, the path below their common directory.
    """
    paths = [PurePath(os.path.abspath(clip)) for clip in clips]  # noqa: PTH100 (keeps symlinks)
    stem_counts = Counter(path.stem.casefold() for path in paths)
    ambiguous = {path for path in paths if stem_counts[path.stem.casefold()] > 1}
    ancestors = [set(path.parents) for path in ambiguous]
    depth = len(set.intersection(*ancestors)) if ancestors else 0
    ids = ("_".join(path.parts[depth or 1 :]) if path in ambiguous else path.stem for path in paths)
    return _make_unique(map(replace_whitespace, ids), key=str.casefold)


def find_speakers(
    result: Diarization, spans: Iterable[tuple[float, float]]
) -> list[Speaker | None]:
    """Return who speaks longest in each (start, end), or None if no turn is near it."""
    indices = {speaker.speaker: index for index, speaker in enumerate(result.speakers)}
    turn_speakers = np.array([indices[turn.speaker] for turn in result.turns], int)
    starts, ends = np.array([(turn.start, turn.end) for turn in result.turns]).reshape(-1, 2).T

    def find_speaker(start: float, end: float) -> Speaker | None:
        overlaps = np.minimum(ends, end) - np.maximum(starts, start)  # minus the gap, if disjoint
        if (longest := overlaps.max(initial=-np.inf)) > 0:
            return result.speakers[np.bincount(turn_speakers, overlaps.clip(0)).argmax()]
        if longest >= -MAX_CUE_DISTANCE_SECONDS:
            return result.speakers[turn_speakers[overlaps.argmax()]]
        return None

    return [find_speaker(start, end) for start, end in spans]


def _make_unique(texts: Iterable[str], key: Callable[[str], str] = str) -> list[str]:
    """Append _2, _3 and so on to each text whose `key` was seen before."""
    unique: dict[str, str] = {}
    for text in texts:
        candidates = (text if number == 1 else f"{text}_{number}" for number in count(1))
        candidate = next(candidate for candidate in candidates if key(candidate) not in unique)
        unique[key(candidate)] = candidate
    return list(unique.values())
