"""Selects the checks that apply to a claim, and runs them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from talkprint.core.results import Check, SynchronyCheck
from talkprint.core.types import FailureCause, Modality
from talkprint.features import ClipFeatures, Stream
from talkprint.features.streams import compute_moving_average
from talkprint.features.synchrony import (
    SynchronyScore,
    embed_audio,
    embed_mouth,
    pool_steps,
    score_steps,
)
from talkprint.pad.movement import MovementConfig, check_movement, measure_deformation
from talkprint.pad.presence import (
    PresenceConfig,
    check_frozen_face,
    check_presence,
    measure_periphery,
)
from talkprint.pad.prompt import PromptConfig
from talkprint.pad.synchrony import SynchronyConfig, check_synchrony

SPEECH_MARGIN_FRAMES = 30  # of 10 ms: the lips start to move before the voice, and stop after it
MIN_SPEECH_FRAME_COUNT = 12  # with fewer video frames during speech, movement uses all of them


@dataclass(frozen=True)
class PadConfig:
    movement: MovementConfig = field(default_factory=MovementConfig)
    synchrony: SynchronyConfig = field(default_factory=SynchronyConfig)
    presence: PresenceConfig = field(default_factory=PresenceConfig)
    prompt: PromptConfig = field(default_factory=PromptConfig)


@dataclass(frozen=True, eq=False)
class PadFeatures:
    deformation: float | None = None
    """None without tracked lips."""
    synchrony: SynchronyScore | None = None
    """None without tracked lips, or without speech."""
    periphery_motion: float | None = None
    """Likewise."""


@dataclass(frozen=True, eq=False)
class Claim:
    """What the checks know of the claimed person. By default, anyone enrolled with video."""

    enrolled_modalities: frozenset[Modality] = frozenset(Modality)
    video_llrs: Sequence[float] | None = None
    """From the experts that scored the video. None if no comparison was made."""
    voice_llr: float | None = None
    """0 if the voice abstained. None unless an expert that a photograph satisfies took part."""


def extract_pad_features(features: ClipFeatures) -> PadFeatures:
    """Measure what the checks need, so that a probe's streams can be released."""
    frames, speech = features.streams.get("mouth_frames"), features.streams.get("speech")
    if not frames:
        return PadFeatures()
    if not speech:
        return PadFeatures(measure_deformation(frames, frames.times))
    times = frames.times[_find_speech(speech, frames.times, margin_frames=5)]
    if len(times) < MIN_SPEECH_FRAME_COUNT:
        times = frames.times
    steps = score_steps(embed_mouth(frames), embed_audio(features.streams["mel"]))
    score = pool_steps(steps[_find_speech(speech, steps.times, SPEECH_MARGIN_FRAMES)])
    return PadFeatures(measure_deformation(frames, times), score, measure_periphery(frames, times))


def run_checks(
    features: ClipFeatures,
    pad_features: PadFeatures,
    claim: Claim,
    prompt_check: Check,
    config: PadConfig,
    *,
    voice_only: bool = False,
) -> dict[str, Check]:
    """Return every check by its released name. The streams of `features` are not read."""
    if voice_only:
        presence = Check("skipped", reason="voice_only was requested")
    elif Modality.VIDEO not in claim.enrolled_modalities:
        presence = Check("skipped", reason="the person was enrolled without video")
    else:
        presence = check_presence(features, claim.video_llrs)
    if presence.outcome == "pass" and pad_features.deformation is not None:
        synchrony = _run_synchrony_check(features, pad_features, claim, config.synchrony)
        movement = check_movement(pad_features.deformation, config.movement)
    else:
        reason = (
            "the features are precomputed" if presence.outcome == "pass" else "no lips are used"
        )
        movement = Check("skipped", reason=reason)
        synchrony = SynchronyCheck("skipped", reason=reason)
    motion, voice_llr = pad_features.periphery_motion, claim.voice_llr
    if movement.outcome == "pass" and motion is not None and voice_llr is not None:
        presence = check_frozen_face(motion, voice_llr, config.presence) or presence
    return {
        "movement": movement,
        "synchrony": synchrony,
        "prompt": prompt_check,
        "picture": presence,
    }


def _run_synchrony_check(
    features: ClipFeatures, pad_features: PadFeatures, claim: Claim, config: SynchronyConfig
) -> SynchronyCheck:
    if pad_features.synchrony:
        return check_synchrony(pad_features.synchrony, features.quality.snr_db or 0, config)
    cause = features.failures.get(Modality.AUDIO, FailureCause.NO_SPEECH)
    if Modality.AUDIO in claim.enrolled_modalities:  # or muting a video would bypass this check
        return SynchronyCheck("unsure", reason=f"{cause.message}: speak closer to the microphone")
    return SynchronyCheck("skipped", reason=cause.message)


def _find_speech(speech: Stream, times: np.ndarray, margin_frames: int) -> np.ndarray:
    """Return (N,) bool: which of `times` are within `margin_frames` of a `speech` frame."""
    dilated = compute_moving_average(speech.values, 2 * margin_frames + 1) > 0
    return Stream(speech.times, dilated).sample_at(times)
