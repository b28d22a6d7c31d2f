"""A test condition: a sequence of degradations, and its command-line syntax."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from talkprint.core.types import Modality
from talkprint.degradations import audio, faces, video
from talkprint.degradations.audio import Noise
from talkprint.degradations.base import Degradation, Event
from talkprint.degradations.faces import FaceDegradation, apply_face_degradations
from talkprint.degradations.noise_sources import Babble, NoiseFiles, WhiteNoise
from talkprint.errors import TalkprintError
from talkprint.media import ClipLike

_DEGRADATION_TYPES: dict[str, type] = {
    degradation_type.name: degradation_type
    for degradation_type in (
        audio.Reverberation,
        audio.Narrowband,
        video.LowResolution,
        video.DimLight,
        video.ColorCast,
        video.Blur,
        video.DroppedFrames,
        faces.CoveredMouth,
        faces.CoveredEyes,
        faces.FaceMask,
        faces.MouthCrop,
        video.NoVideo,
        audio.NoAudio,
        video.StillImage,
    )
}
_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)"


@dataclass(frozen=True)
class Condition:
    """Applies `degradations` in order, except that face degradations are applied first."""

    degradations: tuple[Degradation, ...] = ()

    @property
    def label(self) -> str:
        """The form that `parse_condition` reads."""
        return "+".join(step.label for step in self.degradations) or "clean"

    @property
    def key(self) -> str:
        """A cache key that is equal for equal effects on any machine."""
        return "+".join(step.key for step in self.degradations) or "clean"

    @property
    def snr(self) -> float | None:
        """The SNR in dB, if exactly one noise is added."""
        snrs = [step.snr for step in self.degradations if isinstance(step, Noise)]
        return snrs[0] if len(snrs) == 1 else None

    def select_modality(self, modality: Modality) -> Condition:
        """Return the degradations of `modality`.

        With the same seed they have the same effect, so each modality can be cached separately.
        """
        return Condition(tuple(step for step in self.degradations if step.modality == modality))

    def __call__(self, events: Iterable[Event], rng: np.random.Generator) -> Iterator[Event]:
        if face_steps := [step for step in self.degradations if isinstance(step, FaceDegradation)]:
            events = apply_face_degradations(face_steps, events)
        for modality, seed in zip(Modality, rng.integers(2**63, size=2), strict=True):
            for index, step in enumerate(self.select_modality(modality).degradations):
                if not isinstance(step, FaceDegradation):
                    events = step(events, np.random.default_rng([seed, index]))
        return iter(events)


CLEAN = Condition()


def parse_condition(
    text: str, *, babble: Sequence[ClipLike] = (), noises: Sequence[ClipLike] = ()
) -> Condition:
    """Parse `clean`, or degradations joined by +, as in `size@128x96+dim+white@0`.

    Args:
        babble: The speech clips for `babble@SNR`.
        noises: The noise clips for `noise@SNR`.

    Raises:
        TalkprintError: A name is unknown, a parameter is invalid, or the clips are missing.
    """
    source_factories: dict[str, Callable[[], WhiteNoise | NoiseFiles]] = {
        WhiteNoise.name: WhiteNoise,
        Babble.name: lambda: Babble(tuple(babble)),
        NoiseFiles.name: lambda: NoiseFiles(tuple(noises)),
    }
    steps: list[Degradation] = []
    try:
        for term in re.split(r"(?<!@)\+", "".join(text.lower().split())):
            name, separator, value = term.partition("@")
            if name in source_factories:
                snr_db, is_varying = _parse_snr(name, value)
                steps.append(Noise(source_factories[name](), snr_db, is_varying))
            elif name in _DEGRADATION_TYPES:
                steps.append(_create_degradation(name, value.split("x") if separator else []))
            elif term != "clean":
                names = [
                    "clean",
                    *(f"{noise}@SNR" for noise in source_factories),
                    *_DEGRADATION_TYPES,
                ]
                raise TalkprintError(
                    f"{term!r} is not a degradation. Join with + any of {', '.join(names)}."
                )
    except TalkprintError as error:
        raise type(error)(f"Condition {text!r}: {error}") from error
    return Condition(tuple(steps))


def _parse_snr(name: str, value: str) -> tuple[float, bool]:
    if not (match := re.fullmatch(f"({_NUMBER_PATTERN})(?:db)?(~?)", value)):
        raise TalkprintError(
            f"{name} needs an SNR in dB, got {value!r}. "
            f"Write {name}@10, or {name}@10~ for a varying level."
        )
    return float(match[1]), bool(match[2])


def _create_degradation(name: str, parameters: list[str]) -> Degradation:
    degradation_type = _DEGRADATION_TYPES[name]
    defaults = [f"{default:g}" for default in astuple(degradation_type())]
    is_numeric = all(re.fullmatch(_NUMBER_PATTERN, parameter) for parameter in parameters)
    if len(parameters) not in (0, len(defaults)) or not is_numeric:
        example = f"{name}@{'x'.join(defaults)}".rstrip("@")
        raise TalkprintError(
            f"{'x'.join(parameters)!r} is not a valid parameter of {name}. Write {example}."
        )
    return degradation_type(*map(float, parameters))
