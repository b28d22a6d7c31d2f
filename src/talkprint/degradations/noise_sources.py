"""Noise sources: white noise, recorded noise and babble."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import numpy as np

from talkprint.errors import ClipError, TalkprintError
from talkprint.media import SAMPLE_RATE, ClipLike, Sound, compute_digest, get_clip_name, read

_BLOCK_SAMPLES = SAMPLE_RATE // 100
_MIN_RELATIVE_POWER = 1e-6  # 60 dB below the loudest block
_MIN_POWER = 1e-12


@dataclass(frozen=True)
class WhiteNoise:
    """Gaussian noise with a flat spectrum."""

    name: ClassVar[str] = "white"
    key: ClassVar[str] = "white"

    def draw_samples(self, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (sample_count,) float32 of unit variance."""
        return rng.standard_normal(sample_count, np.float32)


@dataclass(frozen=True)
class _Recording:
    digest: str
    clip: ClipLike = field(compare=False)


@dataclass(frozen=True)
class NoiseFiles:
    """The sum of `source_count` random `clips` at equal power, each looped from a random offset."""

    name: ClassVar[str] = "noise"
    clips: Sequence[ClipLike] = field(repr=False, hash=False)
    source_count: int = 1
    _recordings: tuple[_Recording, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.clips:
            raise TalkprintError(f"{self.name} needs recordings. Pass some with --{self.name}.")
        if self.source_count < 1:
            raise TalkprintError(f"source_count must be at least 1, got {self.source_count}.")
        recordings = {_Recording(compute_digest(clip), clip) for clip in self.clips}
        object.__setattr__(self, "_recordings", tuple(sorted(recordings, key=lambda r: r.digest)))

    @property
    def key(self) -> str:
        digests = "".join(recording.digest for recording in self._recordings)
        return f"{self.name}[{self.source_count}, {hashlib.sha256(digests.encode()).hexdigest()}]"

    def draw_samples(self, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (sample_count,) float32 at `SAMPLE_RATE`.

        Raises:
            ClipError: A selected clip is unreadable or silent.
        """
        mixture = np.zeros(sample_count, np.float32)
        for index in np.resize(rng.permutation(len(self._recordings)), self.source_count):
            samples = _decode_recording(self._recordings[index])
            mixture += np.resize(np.roll(samples, rng.integers(len(samples))), sample_count)
        return mixture


@dataclass(frozen=True)
class Babble(NoiseFiles):
    """Overlapping speech. The clips should be of speakers who are not being evaluated."""

    name: ClassVar[str] = "babble"
    source_count: int = 6


@lru_cache(maxsize=1024)
def _decode_recording(recording: _Recording) -> np.ndarray:
    """Return the waveform at unit power. Silence, which no gain brings to an SNR, is removed."""
    chunks = [e.samples for e in read(recording.clip, video=False) if isinstance(e, Sound)]
    samples = np.concatenate([np.empty(0, np.float32), *chunks])
    blocks = samples[: len(samples) // _BLOCK_SAMPLES * _BLOCK_SAMPLES].reshape(-1, _BLOCK_SAMPLES)
    powers = blocks.var(axis=1)
    active = blocks[powers > max(_MIN_RELATIVE_POWER * powers.max(initial=0), _MIN_POWER)].ravel()
    if not active.size:
        raise ClipError(
            f"{get_clip_name(recording.clip)}: the noise recording is silent. Remove it."
        )
    return (active - active.mean()) / active.std()
