"""Columnar storage for the scores of millions of trials."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np


class NameEncoder(dict[str, int]):
    """Assigns consecutive integer codes to names on first lookup, ignoring outer whitespace."""

    def __missing__(self, cell: str) -> int:
        if not (name := cell.strip()):
            raise ValueError("a name is empty")
        if name != cell:
            return self[name]
        self[name] = len(self)
        return self[name]


@dataclass(frozen=True, eq=False)
class NameColumn:
    """A categorical column: trial i has the name `names[codes[i]]`."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def from_names(cls, names: Iterable[str]) -> Self:
        """Encode one name for each trial."""
        encoder = NameEncoder()
        return cls(np.fromiter(map(encoder.__getitem__, names), np.int32), list(encoder))

    def remove_unused_names(self) -> NameColumn:
        """Return a copy without the names that no trial has."""
        is_used = np.bincount(self.codes, minlength=len(self.names)) > 0
        codes = np.cumsum(is_used, dtype=np.int32) - 1
        return NameColumn(codes[self.codes], list(compress(self.names, is_used)))

    def tolist(self) -> list[str]:
        """Return the name of each trial."""
        return np.array(self.names, object)[self.codes].tolist()


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores of a list of trials, with the names of their probes and models if known.

    Attributes:
        values: (trials,) float. NaN is a failure to acquire.
        targets: (trials,) bool.
        model_speakers: Required only if a model is not named after its speaker.
    """

    values: np.ndarray
    targets: np.ndarray
    probes: NameColumn | None = None
    probe_speakers: NameColumn | None = None
    models: NameColumn | None = None
    model_speakers: NameColumn | None = None

    @classmethod
    def from_matrix(
        cls,
        values: np.ndarray,
        *,
        probes: Sequence[str],
        probe_speakers: Sequence[str],
        models: Sequence[str],
    ) -> Self:
        """Flatten `values` (probes, models). Each model is named after its speaker."""
        rows, columns = np.indices((len(probes), len(models)), np.int32).reshape(2, -1)
        speakers = NameColumn.from_names(probe_speakers)
        return cls(
            np.asarray(values, float)[rows, columns],
            np.equal.outer(list(probe_speakers), list(models)).ravel(),
            NameColumn(rows, list(probes)),
            NameColumn(speakers.codes[rows], speakers.names),
            NameColumn(columns, list(models)),
        )
