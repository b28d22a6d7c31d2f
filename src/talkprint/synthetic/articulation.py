"""Converts words to articulatory trajectories: formants, excitation and lip shape over time.

The ten English digits have their English phones. Any other word has pseudo-random phones.
"""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Phone(NamedTuple):
    seconds: float
    f1: float  # formants in Hz, for a vocal tract of average length
    f2: float
    f3: float
    voicing: float
    frication: float
    frication_hz: float  # center frequency of the frication noise
    opening: float  # 0 closed, 1 wide open
    rounding: float  # -1 spread, 1 rounded


# Keys are ARPAbet symbols.
_VOWELS = {
    "IY": Phone(0.15, 290, 2250, 2950, 1.0, 0, 4000, 0.35, -0.9),
    "IH": Phone(0.12, 410, 1950, 2550, 1.0, 0, 4000, 0.45, -0.5),
    "EH": Phone(0.14, 540, 1820, 2480, 1.0, 0, 4000, 0.65, -0.4),
    "AE": Phone(0.17, 670, 1700, 2420, 1.0, 0, 4000, 0.90, -0.5),
    "AA": Phone(0.18, 740, 1100, 2450, 1.0, 0, 4000, 1.00, 0.0),
    "AO": Phone(0.17, 560, 850, 2420, 1.0, 0, 4000, 0.75, 0.7),
    "UW": Phone(0.15, 310, 880, 2250, 1.0, 0, 4000, 0.35, 1.0),
    "ER": Phone(0.15, 490, 1350, 1700, 1.0, 0, 4000, 0.45, 0.4),
}
_CONSONANTS = {
    "M": Phone(0.08, 260, 1000, 2200, 0.35, 0, 4000, 0.00, 0.1),
    "N": Phone(0.07, 270, 1600, 2600, 0.35, 0, 4000, 0.20, -0.2),
    "L": Phone(0.07, 360, 1200, 2800, 0.55, 0, 4000, 0.35, 0.0),
    "W": Phone(0.07, 300, 650, 2200, 0.50, 0, 4000, 0.15, 1.0),
    "B": Phone(0.07, 220, 900, 2200, 0.12, 0.02, 1000, 0.00, 0.0),
    "T": Phone(0.07, 300, 1700, 2600, 0.00, 0.12, 3800, 0.20, -0.2),
    "K": Phone(0.07, 300, 1900, 2300, 0.00, 0.12, 1900, 0.35, 0.0),
    "F": Phone(0.09, 300, 1100, 2200, 0.00, 0.07, 5000, 0.08, -0.1),
    "S": Phone(0.10, 300, 1600, 2600, 0.00, 0.22, 5800, 0.18, -0.6),
    "Z": Phone(0.08, 260, 1600, 2600, 0.25, 0.14, 5500, 0.18, -0.5),
    "SH": Phone(0.10, 300, 1850, 2500, 0.00, 0.25, 3000, 0.28, 0.7),
}
_PHONES = {
    **_VOWELS,
    **_CONSONANTS,
    "AH": Phone(0.13, 640, 1190, 2390, 1.0, 0, 4000, 0.80, 0.0),
    "R": Phone(0.07, 330, 1050, 1450, 0.60, 0, 4000, 0.30, 0.6),
    "V": Phone(0.07, 250, 1100, 2200, 0.25, 0.04, 5000, 0.08, -0.1),
    "TH": Phone(0.09, 300, 1400, 2600, 0.00, 0.05, 6500, 0.22, -0.2),
    "UW:": _VOWELS["UW"]._replace(seconds=0.22),
}
# A lowercase symbol is a short vowel: unstressed, or the offglide of a diphthong.
_PHONES |= {symbol.lower(): _PHONES[symbol]._replace(seconds=0.08) for symbol in (*_VOWELS, "AH")}
_DIGIT_PRONUNCIATIONS = {
    "zero": "Z ih R ao uw",
    "one": "W AH N",
    "two": "T UW:",
    "three": "TH R IY",
    "four": "F AO R",
    "five": "F AA ih V",
    "six": "S IH K S",
    "seven": "S EH V ah N",
    "eight": "EH iy T",
    "nine": "N AA ih N",
}
_SILENCE = Phone(0.3, 500, 1500, 2500, 0, 0, 4000, 0, 0)
_TRANSITION_FRACTION = 0.3  # of a phone's duration, at each end
_MAX_TRANSITION_SECONDS = 0.04


@dataclass(frozen=True, eq=False)
class Trajectory:
    """`targets` (count, fields of Phone), reached at `times` (count,)."""

    duration: float
    times: np.ndarray
    targets: np.ndarray

    def at(self, field: str, times: np.ndarray) -> np.ndarray:
        """Return the value of a Phone `field` at each of `times`."""
        return np.interp(times, self.times, self.targets[:, Phone._fields.index(field)])


def articulate(text: str, speaking_rate: float, rng: np.random.Generator) -> Trajectory:
    """Return the trajectory of `text`, with random durations and pauses."""
    phones = [_SILENCE]
    for word in text.split():
        phones += pronounce(word)
        pause = rng.uniform(0.12, 0.2) if rng.random() < 0.2 else rng.uniform(0.03, 0.06)
        phones.append(_SILENCE._replace(seconds=pause, opening=0.1))
    targets = np.array([*phones, _SILENCE])
    seconds = targets[:, 0] / speaking_rate * rng.uniform(0.93, 1.07)
    seconds *= rng.uniform(0.85, 1.15, len(targets))
    ends = seconds.cumsum()
    transitions = np.minimum(_TRANSITION_FRACTION * seconds, _MAX_TRANSITION_SECONDS)
    times = np.column_stack([ends - seconds + transitions, ends - transitions]).ravel()
    return Trajectory(float(ends[-1]), times, targets.repeat(2, axis=0))


def pronounce(word: str) -> list[Phone]:
    """Return a digit's phones, or one or two syllables that are a function of `word`."""
    if symbols := _DIGIT_PRONUNCIATIONS.get(word.casefold()):
        return [_PHONES[symbol] for symbol in symbols.split()]
    rng = stable_rng("word", word.casefold())
    pattern = [_CONSONANTS, _VOWELS, _CONSONANTS, _VOWELS][: rng.choice([3, 3, 4])]
    return [list(phones.values())[rng.integers(len(phones))] for phones in pattern]


def stable_rng(*keys: object) -> np.random.Generator:
    """Return a generator seeded by the SHA-256 of `keys`, and so equal in every process."""
    text = "\0".join(map(str, keys)).encode(errors="backslashreplace")
    return np.random.default_rng(int.from_bytes(hashlib.sha256(text).digest()))


def wander(times: np.ndarray, frequency_hz: float, rng: np.random.Generator) -> np.ndarray:
    """Return the mean of three random sinusoids near `frequency_hz`, from -1 to 1."""
    rates, phases = frequency_hz * rng.uniform(0.5, 1.5, 3), rng.random(3)
    return np.sin(2 * np.pi * (times[:, None] * rates + phases)).mean(axis=1)
