"""The results that talkprint returns. Their JSON keys are released, so each is written out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NoReturn


class DecisionCause(StrEnum):
    """Why `verify` or `identify` decided as it did."""

    RECOGNIZED = "recognized"
    DIFFERENT_PERSON = "different_person"
    NO_COMPARABLE_EVIDENCE = "no_comparable_evidence"
    WEAK_EVIDENCE = "weak_evidence"
    CONFLICTING_EVIDENCE = "conflicting_evidence"
    AMBIGUOUS_MATCH = "ambiguous_match"
    MULTIPLE_SPEAKERS = "multiple_speakers"
    FACE_ONLY = "face_only"
    """The face matches, and the evidence that a photograph cannot supply is too weak."""
    CHECK_OBJECTED = "check_objected"
    """The scores alone would accept, and presentation attack detection does not."""


class EnrollmentCause(StrEnum):
    """Why an enrollment clip was refused, apart from a failure to acquire."""

    DIFFERENT_PERSON = "different_person"
    INCOMPARABLE_VIEW = "incomparable_view"
    MULTIPLE_SPEAKERS = "multiple_speakers"
    DUPLICATE_PERSON = "duplicate_person"


@dataclass(frozen=True)
class Result:
    def __bool__(self) -> NoReturn:
        raise TypeError(f"{type(self).__name__} has no truth value. Test .accepted or .matched.")

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        raise NotImplementedError


@dataclass(frozen=True)
class Evidence:
    """One expert's contribution to a decision. `score` is None if the expert abstained."""

    score: float | None = None
    llr: float | None = None
    quality: float = 0.0
    weight: float = 0.0
    weights: tuple[float, ...] = ()
    """The weight in each window of 0.25 s."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "llr": self.llr,
            "quality": self.quality,
            "weight": self.weight,
            "weights": list(self.weights),
        }


@dataclass(frozen=True)
class Check:
    """The result of one presentation attack check. Only "pass" and "skipped" allow an accept."""

    outcome: Literal["pass", "fail", "unsure", "skipped"]
    score: float | None = None
    reason: str = ""
    """Why it did not pass."""

    @property
    def has_objection(self) -> bool:
        return self.outcome in ("fail", "unsure")

    def as_dict(self) -> dict[str, Any]:
        return {"outcome": self.outcome, "score": self.score, "reason": self.reason}


@dataclass(frozen=True)
class SynchronyCheck(Check):
    offset_ms: int | None = None
    """The delay of the audio behind the lips."""

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"offset_ms": self.offset_ms}


@dataclass(frozen=True)
class PromptWord:
    word: str
    start: float
    end: float
    confidence: float | None
    """The posterior of a digit, from 0 to 1. None for a taught word."""

    def as_dict(self) -> dict[str, Any]:
        times = {"start": self.start, "end": self.end}
        return {"word": self.word, **times, "confidence": self.confidence}


@dataclass(frozen=True)
class PromptCheck(Check):
    words: tuple[PromptWord, ...] = ()
    """Where each word of the prompt fits the audio best."""

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"words": [word.as_dict() for word in self.words]}


@dataclass(frozen=True)
class Candidate:
    name: str
    llr: float


@dataclass(frozen=True)
class Identification(Result):
    """The result of `identify`. `evidence` and `checks` concern the first of the `ranking`."""

    clip: str
    decision: Literal["match", "unknown", "unsure"]
    name: str | None
    ranking: tuple[Candidate, ...]
    evidence: Mapping[str, Evidence]
    reason: str
    checks: Mapping[str, Check]
    """Reported only: they do not change the decision."""
    cause: DecisionCause

    @property
    def matched(self) -> bool:
        return self.decision == "match"

    def as_dict(self) -> dict[str, Any]:
        return {
            "clip": self.clip,
            "decision": self.decision,
            "name": self.name,
            "ranking": [{"name": c.name, "llr": c.llr} for c in self.ranking],
            "evidence": _serialize_values(self.evidence),
            "reason": self.reason,
            "checks": _serialize_values(self.checks),
            "cause": self.cause.value,
        }


@dataclass(frozen=True)
class Verification(Result):
    """The result of `verify` for the claim `name`."""

    clip: str
    name: str
    decision: Literal["accept", "reject", "unsure"]
    llr: float
    evidence: Mapping[str, Evidence]
    reason: str
    checks: Mapping[str, Check]
    cause: DecisionCause

    @property
    def accepted(self) -> bool:
        return self.decision == "accept"

    def as_dict(self) -> dict[str, Any]:
        return {
            "clip": self.clip,
            "name": self.name,
            "decision": self.decision,
            "llr": self.llr,
            "evidence": _serialize_values(self.evidence),
            "reason": self.reason,
            "checks": _serialize_values(self.checks),
            "cause": self.cause.value,
        }


@dataclass(frozen=True)
class Person(Result):
    name: str
    clips: int
    speech_seconds: float
    lip_seconds: float

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "clips": self.clips,
            "speech_seconds": self.speech_seconds,
            "lip_seconds": self.lip_seconds,
        }


@dataclass(frozen=True)
class Enrolment(Person):
    """A person's totals after an enrollment."""

    added: int
    """The number of new clips. A clip that was already enrolled is not counted."""
    notes: tuple[str, ...]

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"added": self.added, "notes": list(self.notes)}


@dataclass(frozen=True)
class Failure(Result):
    """A clip of a batch that could not be used."""

    clip: str
    error: str
    causes: tuple[str, ...] = field(default=(), compare=False)
    """As `TalkprintError.causes`."""

    def as_dict(self) -> dict[str, Any]:
        return {"clip": self.clip, "error": self.error}


@dataclass(frozen=True)
class WordSpan:
    word: str
    start: float
    end: float


@dataclass(frozen=True)
class Inspection(Result):
    """What a system finds in one clip, whoever is in it."""

    clip: str
    duration: float
    measures: Mapping[str, float]
    missing: Mapping[str, str]
    """Why "voice" or "lips" has no features."""
    evidence: Mapping[str, Evidence]
    """Each expert's weight against a reference made from a clip like this one."""
    words: Mapping[str, Sequence[WordSpan]]
    """The forced alignment of the text in each stream."""
    untaught: Sequence[str]
    """The out-of-vocabulary words of the text."""
    checks: Mapping[str, Check]
    """As for an unspecified person who was enrolled with audio and video."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "clip": self.clip,
            "duration": self.duration,
            "measures": dict(self.measures),
            "missing": dict(self.missing),
            "evidence": _serialize_values(self.evidence),
            "words": {
                name: [{"word": span.word, "start": span.start, "end": span.end} for span in spans]
                for name, spans in self.words.items()
            },
            "untaught": list(self.untaught),
            "checks": _serialize_values(self.checks),
        }


def _serialize_values(values: Mapping[str, Evidence | Check]) -> dict[str, Any]:
    return {name: value.as_dict() for name, value in values.items()}
