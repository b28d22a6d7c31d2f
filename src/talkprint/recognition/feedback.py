"""The text that explains a decision or a failure to acquire, and gives the remedy."""

from collections.abc import Mapping, Sequence

from talkprint.core.results import DecisionCause, Evidence
from talkprint.core.types import Modality
from talkprint.errors import ClipError
from talkprint.features import ClipFeatures
from talkprint.features.streams import SubsamplingPolicy
from talkprint.recognition.decision import Decision

# These choose the wording only. No decision depends on them.
LOW_SNR_DB = 3
SHORT_SPEECH_SECONDS, SHORT_CLIP_SECONDS = 1.0, 0.3
SMALL_FACE_PIXELS = 24  # between the outer eye corners
LOW_LIP_QUALITY = 0.6


def explain_decision(
    decision: Decision, evidence: Mapping[str, Evidence], clip: ClipFeatures, names: Sequence[str]
) -> str:
    """Return a result's `reason`. `names` are those of the reference set."""
    experts = " and ".join(name for name, item in evidence.items() if item.score is not None)
    objections = [
        f"the {name} check {verb}: {check.reason}"
        for outcome, verb in (("fail", "failed"), ("unsure", "is unsure"))
        for name, check in decision.objections.items()
        if check.outcome == outcome
    ]
    match decision.cause:
        case DecisionCause.RECOGNIZED:
            return f"recognized by {experts}"
        case DecisionCause.DIFFERENT_PERSON:
            subject = "nobody in the gallery" if decision.outcome == "unknown" else "someone else"
            return "; ".join([f"{subject}, by {experts}", *objections])
        case DecisionCause.CHECK_OBJECTED:
            return "; ".join(objections)
        case DecisionCause.CONFLICTING_EVIDENCE:
            vetoes = " and ".join(decision.vetoing_experts)
            return "; ".join([*objections, f"the evidence conflicts: someone else, by {vetoes}"])
        case DecisionCause.MULTIPLE_SPEAKERS:
            return (
                f"{clip.quality.other_speaker_share:.0%} of the speech is not the main speaker's: "
                "give a part in which one person speaks, or name everyone with `talkprint diarize`"
            )
        case DecisionCause.AMBIGUOUS_MATCH:
            summary = " and ".join(names[index] for index in decision.candidates) + " both match"
        case DecisionCause.NO_COMPARABLE_EVIDENCE:
            summary = "nothing in the clip can be compared with the enrollment"
        case DecisionCause.FACE_ONLY:
            summary = (
                "only the face matches: the voice or lips must too, so enroll clips with speech"
            )
        case DecisionCause.WEAK_EVIDENCE:
            summary = "the evidence is weak"
    return "; ".join([*objections, summary, build_quality_feedback(clip)])


def build_quality_feedback(clip: ClipFeatures) -> str:
    """Return the clip's worst audio and video faults with their remedies."""
    faults = [fault for fault in (_find_audio_fault(clip), _find_video_fault(clip)) if fault]
    if not faults:
        return "record a longer clip, or enroll more clips from this camera and microphone"
    causes, remedies = zip(*faults, strict=True)
    return f"{' and '.join(causes)}: {' and '.join(remedies)}"


def build_acquisition_error(clip: ClipFeatures, subsampling: SubsamplingPolicy | None) -> ClipError:
    """Return the error for a clip that no expert can use. Its `causes` are FailureCause members."""
    causes = clip.failures.values()
    summary = " and ".join(cause.message for cause in causes) or "no expert can use its features"
    remedy = "Record a few seconds of speech, facing the camera in good light."
    if subsampling and clip.duration > subsampling.period_seconds + subsampling.excerpt_seconds:
        summary += " in the subsampled parts of this long clip"
        remedy = "Trim it to start where the person speaks."
    elif clip.duration < SHORT_CLIP_SECONDS:
        summary = f"its duration is only {clip.duration * 1000:.0f} ms"
    return ClipError(f"{clip.name}: {summary}. {remedy}", causes=causes)


def _find_audio_fault(clip: ClipFeatures) -> tuple[str, str] | None:
    snr_db, seconds = clip.quality.snr_db, clip.quality.speech_seconds
    if cause := clip.failures.get(Modality.AUDIO):
        return cause.message, "speak closer to the microphone"
    if snr_db is not None and snr_db < LOW_SNR_DB:
        return f"SNR is {snr_db:.0f} dB, below {LOW_SNR_DB} dB", "move closer to the microphone"
    if seconds is not None and seconds < SHORT_SPEECH_SECONDS:
        return f"there is only {seconds:.1f} s of speech", "speak for longer"
    return None


def _find_video_fault(clip: ClipFeatures) -> tuple[str, str] | None:
    pixels, lip_quality = clip.quality.eye_distance_pixels, clip.quality.lip_quality
    if cause := clip.failures.get(Modality.VIDEO):
        return cause.message, "face the camera in good light"
    if pixels is not None and pixels < SMALL_FACE_PIXELS:
        cause_text = f"the eye distance is {pixels:.0f} pixels, below {SMALL_FACE_PIXELS}"
        return cause_text, "move closer to the camera"
    if lip_quality is not None and lip_quality < LOW_LIP_QUALITY:
        return f"the lip quality is {lip_quality:.2f}, below {LOW_LIP_QUALITY}", "add light"
    return None
