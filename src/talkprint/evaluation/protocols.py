"""Protocols, which split a corpus into enrollment clips and probes."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from talkprint.corpus import Entry, read_trials
from talkprint.errors import CorpusError, TalkprintError

PROTOCOL_NAMES = "session", "kfold", "impostors", "open-set", "trials"
NON_MATED_FRACTIONS = {"impostors": 7 / 37, "open-set": 0.5}  # 7 of 37 as in Wark's paper
_MEDIA_SUFFIX = re.compile(
    r"\.(wav|flac|sph|mp[34]|m4[av]|aac|og[gv]|opus|avi|mkv|mov|mpe?g|webm)$", re.IGNORECASE
)

type EntryIndices = Mapping[str, Sequence[int]]
"""Indices into the corpus, by speaker or model name."""


@dataclass(frozen=True)
class Split:
    """The `enrollment` clips of one gallery, and its `probes`, as indices into the corpus."""

    enrollment: EntryIndices
    probes: Sequence[int]
    labels: Mapping[int, bool] = field(default_factory=dict)
    """Whether each probe is a target, if a trial list states it."""

    @property
    def enrollment_indices(self) -> list[int]:
        return [index for indices in self.enrollment.values() for index in indices]


@dataclass(frozen=True)
class Protocol:
    """An evaluation protocol. Invalid or conflicting fields raise TalkprintError.

    Attributes:
        name: One of `PROTOCOL_NAMES`. By default "trials" if there is a trial list, "session" if
            a speaker has two sessions, and otherwise "kfold".
        folds: The number of folds of "kfold".
        strangers: The fraction of speakers that "impostors" and "open-set" do not enroll.
        trials: The trial list.
        gallery_size: If given, the enrolled speakers are partitioned into galleries of this size.
    """

    name: str | None = None
    folds: int = 10
    strangers: float | None = None
    trials: Path | None = None
    gallery_size: int | None = None

    def __post_init__(self) -> None:
        if self.name not in (None, *PROTOCOL_NAMES):
            raise TalkprintError(
                f"--protocol must be one of {', '.join(PROTOCOL_NAMES)}, got {self.name!r}."
            )
        if self.name == "trials" and not self.trials:
            raise TalkprintError("--protocol trials requires --trials FILE.")
        if self.trials and self.name not in (None, "trials"):
            raise TalkprintError(f"--trials conflicts with --protocol {self.name}. Omit one.")
        if self.trials and self.gallery_size:
            raise TalkprintError("--trials enrolls each model alone. Omit --gallery-size.")
        if self.strangers is not None and self.name not in NON_MATED_FRACTIONS:
            raise TalkprintError("--strangers requires --protocol impostors or open-set.")
        if self.strangers is not None and not 0 < self.strangers < 1:
            raise TalkprintError(f"--strangers must be between 0 and 1, got {self.strangers:g}.")
        if self.folds < 2:
            raise TalkprintError(f"--folds must be at least 2, got {self.folds}.")
        if self.gallery_size is not None and self.gallery_size < 1:
            raise TalkprintError(f"--gallery-size must be at least 1, got {self.gallery_size}.")

    def resolve_defaults(self, entries: Sequence[Entry]) -> Protocol:
        """Return a copy with the default `name` and `strangers` for the corpus `entries`."""
        default_name = "trials" if self.trials else "session" if _has_sessions(entries) else "kfold"
        name = self.name or default_name
        return replace(self, name=name, strangers=self.strangers or NON_MATED_FRACTIONS.get(name))

    def create_splits(self, entries: Sequence[Entry], seed: int = 0) -> list[Split]:
        """Return one split for each gallery.

        Raises:
            CorpusError: `entries` lack the speakers, sessions or clips that the protocol needs.
        """
        if self.trials:
            return _split_by_trial_list(entries, self.trials)
        protocol, rng = self.resolve_defaults(entries), np.random.default_rng(seed)
        speakers = _group_by_speaker(entries)
        if len(speakers) < 2:
            raise CorpusError(f"The corpus must have at least 2 speakers, got {len(speakers)}.")
        if protocol.name == "kfold":
            splits = _split_into_folds(speakers, self.folds, rng)
        elif _has_sessions(entries):
            splits = [_create_holdout_split(_select_first_sessions(entries), entries)]
        elif protocol.name == "session":
            raise CorpusError(
                "No speaker has two sessions. Add a session column, or use --protocol kfold."
            )
        else:
            halves = {name: clips[: -(-len(clips) // 2)] for name, clips in speakers.items()}
            splits = [_create_holdout_split(halves, entries)]
        if protocol.strangers:
            non_mated_count = np.clip(
                round(protocol.strangers * len(speakers)), 1, len(speakers) - 1
            )
            splits = [_select_models(splits[0], rng.permutation(len(speakers))[non_mated_count:])]
        if not any(entries[i].speaker in s.enrollment for s in splits for i in s.probes):
            raise CorpusError("No enrolled speaker has a probe. Each needs at least 2 clips.")
        if size := self.gallery_size:
            model_count = len(splits[0].enrollment)
            groups = np.split(rng.permutation(model_count), range(size, model_count, size))
            splits = [_select_models(split, group) for split in splits for group in groups]
        return splits


def _group_by_speaker(entries: Sequence[Entry]) -> dict[str, list[int]]:
    speakers: dict[str, list[int]] = {}
    for index, entry in enumerate(entries):
        if not entry.speaker:
            raise CorpusError(f"{entry.id}: the clip has no speaker. Name one for every clip.")
        speakers.setdefault(entry.speaker, []).append(index)
    return speakers


def _has_sessions(entries: Sequence[Entry]) -> bool:
    return len({(e.speaker, e.session or "") for e in entries}) > len({e.speaker for e in entries})


def _select_first_sessions(entries: Sequence[Entry]) -> EntryIndices:
    def get_natural_sort_key(session: str | None) -> list[str | int]:
        parts = re.split(r"(\d+)", session or "")
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    enrollment = {}
    for name, indices in _group_by_speaker(entries).items():
        first_session = min((entries[i].session for i in indices), key=get_natural_sort_key)
        enrollment[name] = [i for i in indices if entries[i].session == first_session]
    return enrollment


def _create_holdout_split(enrollment: EntryIndices, entries: Sequence[Entry]) -> Split:
    enrolled = {index for indices in enrollment.values() for index in indices}
    return Split(enrollment, [index for index in range(len(entries)) if index not in enrolled])


def _split_into_folds(
    speakers: EntryIndices, fold_count: int, rng: np.random.Generator
) -> list[Split]:
    """Stratify by speaker, round-robin. A speaker's only clip is enrolled in every fold."""
    shuffled = [
        int(i) for clips in speakers.values() if len(clips) > 1 for i in rng.permutation(clips)
    ]
    splits = []
    for fold in range(min(fold_count, len(shuffled))):
        held_out = set(shuffled[fold::fold_count])
        enrollment = {name: [i for i in c if i not in held_out] for name, c in speakers.items()}
        splits.append(Split(enrollment, sorted(held_out)))
    return splits


def _select_models(split: Split, model_indices: Iterable[int]) -> Split:
    """Keep only these models, which makes the other speakers' probes non-mated."""
    models = list(split.enrollment.items())
    return replace(split, enrollment=dict(models[index] for index in sorted(model_indices)))


def _split_by_trial_list(entries: Sequence[Entry], path: Path) -> list[Split]:
    """Create a gallery for each model, because one trial's probe may be another's enrollment."""
    speakers, find_entry = _group_by_speaker(entries), _create_entry_finder(entries, path)
    labels_by_model: dict[str, dict[int, bool | None]] = {}
    for trial in read_trials(path):
        labels_by_model.setdefault(trial.enrol, {})[find_entry(trial.probe)] = trial.target
    probes = {probe for labels in labels_by_model.values() for probe in labels}
    splits = []
    for model, labels in labels_by_model.items():
        enrollment = [index for index in speakers.get(model, []) if index not in probes]
        if not enrollment and model in speakers and all(entry.id != model for entry in entries):
            raise CorpusError(f"{path}: every clip of {model!r} is a probe. Add enrollment clips.")
        known_labels = {probe: label for probe, label in labels.items() if label is not None}
        splits.append(Split({model: enrollment or [find_entry(model)]}, list(labels), known_labels))
    return splits


def _create_entry_finder(entries: Sequence[Entry], path: Path) -> Callable[[str], int]:
    """Return a function from a name in the trial list at `path` to an index into `entries`.

    A name is an entry's id, or else that id with another or no media suffix: VoxCeleb's lists
    name .wav files for .mp4 and .m4a clips.
    """
    index_by_id = {entry.id: index for index, entry in enumerate(entries)}
    ids_by_stem: dict[str, list[str]] = {}
    for entry_id in index_by_id:
        ids_by_stem.setdefault(_remove_suffix(entry_id), []).append(entry_id)

    def find_entry(name: str) -> int:
        if name in index_by_id:
            return index_by_id[name]
        ids = ids_by_stem.get(_remove_suffix(name), [])
        if len(ids) == 1:
            return index_by_id[ids[0]]
        cause = f"matches both {ids[0]!r} and {ids[1]!r}" if ids else "is not in the corpus"
        raise CorpusError(
            f"{path}: {name!r} {cause}. Name clips as the corpus does, such as {entries[0].id!r}."
        )

    return find_entry


def _remove_suffix(name: str) -> str:
    return _MEDIA_SUFFIX.sub("", name.replace("\\", "/").removeprefix("./"))
