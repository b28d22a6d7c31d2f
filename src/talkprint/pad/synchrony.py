"""The synchrony check: the lips must produce the audio."""

from dataclasses import dataclass

from talkprint.core.results import SynchronyCheck
from talkprint.features.synchrony import SynchronyScore


@dataclass(frozen=True)
class SynchronyConfig:
    pass_llr: float = 1.5
    fail_llr: float = -3.0
    """Between the two LLRs, the outcome is "unsure"."""
    min_seconds: float = 0.8
    """Of visible lips during speech."""
    min_snr_db: float = 5
    """Below this SNR, a score that does not pass is "unsure" and never a failure."""


def check_synchrony(
    score: SynchronyScore, snr_db: float, config: SynchronyConfig
) -> SynchronyCheck:
    """Return the outcome. `snr_db` never changes what passes, or noise would be an attack."""
    if score.seconds < config.min_seconds:
        reason = (
            f"the lips are visible for {score.seconds:.1f} s of speech, below the minimum of "
            f"{config.min_seconds} s: face the camera and speak for longer"
        )
        return SynchronyCheck("unsure", reason=reason)
    if score.llr >= config.pass_llr:
        return SynchronyCheck("pass", score.llr, offset_ms=score.offset_ms)
    if snr_db < config.min_snr_db:
        reason = f"SNR is {snr_db:.0f} dB, too low to match lips and audio: move closer"
    elif score.llr >= config.fail_llr:
        reason = "the lips barely match the audio: face the camera and speak for longer"
    else:
        return SynchronyCheck("fail", score.llr, "the lips do not match the audio", score.offset_ms)
    return SynchronyCheck("unsure", score.llr, reason, score.offset_ms)
