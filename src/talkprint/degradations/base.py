"""The interface of a degradation."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from typing import ClassVar, Protocol

import numpy as np

from talkprint.core.types import Modality
from talkprint.errors import TalkprintError
from talkprint.media import Sound, VideoFrame

type Event = Sound | VideoFrame


class Degradation(Protocol):
    """Transforms the events of one modality and passes the others through.

    Each modality stays in time order, but one may be buffered until the other has ended.
    """

    @property
    def modality(self) -> Modality: ...

    @property
    def label(self) -> str:
        """The short form that tables show and `parse_condition` reads."""

    @property
    def key(self) -> str:
        """A cache key that is equal for equal effects on any machine."""

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]: ...


@dataclass(frozen=True)
class ParametricDegradation:
    """A degradation that `name` and its numeric fields, in order, fully determine."""

    name: ClassVar[str]
    parameter_range: ClassVar[tuple[float, float]] = 0, 1
    modality: ClassVar[Modality] = Modality.VIDEO

    def __post_init__(self) -> None:
        for field in fields(self):
            name = f"{field.name} of {self.name!r}"
            validate_range(name, getattr(self, field.name), *self.parameter_range)

    @property
    def label(self) -> str:
        parameters = "x".join(f"{parameter:g}" for parameter in astuple(self))
        return self.name if self == type(self)() else f"{self.name}@{parameters}"

    @property
    def key(self) -> str:
        return f"{self.name}{[float(parameter) for parameter in astuple(self)]}"


def validate_range(name: str, value: float, minimum: float, maximum: float) -> None:
    """Raise TalkprintError unless the parameter `name` has a `value` within the closed range."""
    if not minimum <= value <= maximum:
        raise TalkprintError(f"{name} must be from {minimum:g} to {maximum:g}, got {value:g}.")
