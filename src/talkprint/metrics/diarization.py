"""Diarization, Jaccard and identification error rates, computed by pyannote.metrics."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

from talkprint.core.types import Segment
from talkprint.errors import CorpusError, TalkprintError

DEFAULT_COLLAR_SECONDS = 0.5

type Turns = Sequence[tuple[float, float, str]]
"""(start, end, speaker label), in seconds."""


@dataclass(frozen=True)
class DiarizationErrors:
    """Error totals, which add across recordings. A rate is None without reference speech."""

    speech_seconds: float = 0.0
    """Of the reference. Overlap counts once for each speaker."""
    missed_seconds: float = 0.0
    false_alarm_seconds: float = 0.0
    confusion_seconds: float = 0.0
    """Under the optimal one-to-one mapping of labels."""
    identity_confusion_seconds: float = 0.0
    """With labels compared as names. NaN if they are not names."""
    speaker_count: float = 0.0
    jaccard_error_sum: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def der(self) -> float | None:
        return self._get_rate(self.missed_seconds, self.false_alarm_seconds, self.confusion_seconds)

    @property
    def ier(self) -> float | None:
        if math.isnan(self.identity_confusion_seconds):
            return None
        detection_errors = self.missed_seconds, self.false_alarm_seconds
        return self._get_rate(*detection_errors, self.identity_confusion_seconds)

    @property
    def jer(self) -> float | None:
        return self.jaccard_error_sum / self.speaker_count if self.speaker_count else None

    def as_dict(self) -> dict[str, float | None]:
        return {
            "der": self.der,
            "missed": self._get_rate(self.missed_seconds),
            "false_alarm": self._get_rate(self.false_alarm_seconds),
            "confusion": self._get_rate(self.confusion_seconds),
            "jer": self.jer,
            "ier": self.ier,
            "speech_seconds": self.speech_seconds,
        }

    def _get_rate(self, *seconds: float) -> float | None:
        return sum(seconds) / self.speech_seconds if self.speech_seconds else None


@dataclass(frozen=True)
class DiarizationSummary:
    recordings: Mapping[str, DiarizationErrors]
    collar: float

    @property
    def total(self) -> DiarizationErrors:
        return sum(self.recordings.values(), DiarizationErrors())

    def drop_identification(self) -> Self:
        """Return a copy whose identification error rates are None."""
        recordings = {
            key: replace(errors, identity_confusion_seconds=math.nan)
            for key, errors in self.recordings.items()
        }
        return replace(self, recordings=recordings)

    def as_dict(self) -> dict[str, Any]:
        recordings = [{"id": key} | errors.as_dict() for key, errors in self.recordings.items()]
        return self.total.as_dict() | {"collar": self.collar, "recordings": recordings}


def score_diarization(
    references: Mapping[str, Turns],
    hypotheses: Mapping[str, Turns],
    *,
    uem: Mapping[str, Iterable[Segment]] | None = None,
    collar: float = DEFAULT_COLLAR_SECONDS,
    identities: tuple[Mapping[str, Turns], Mapping[str, Turns]] | None = None,
) -> DiarizationSummary:
    """Score each recording of `references`, overlap included.

    Args:
        references, hypotheses: Turns by recording ID. A recording with no hypothesis is all missed.
        uem: The scored regions. By default, everything is scored.
        collar: The total unscored duration around each reference boundary, half on each side.
        identities: The same turns with other labels, for the identification error rate.

    Raises:
        TalkprintError: if `collar` is negative.
        CorpusError: if `uem` lacks a recording.
    """
    validate_scoring_options(references, uem, collar)
    named_references, named_hypotheses = identities or (references, hypotheses)
    recordings = {
        key: _score_recording(
            (reference, hypotheses.get(key, ())),
            (named_references[key], named_hypotheses.get(key, ())),
            None if uem is None else uem[key],
            collar,
        )
        for key, reference in references.items()
    }
    return DiarizationSummary(recordings, collar)


def validate_scoring_options(
    recording_ids: Iterable[str], uem: Mapping[str, Any] | None, collar: float
) -> None:
    """Raise the errors of `score_diarization`, so that a caller can fail before it diarizes."""
    if not 0 <= collar < math.inf:
        raise TalkprintError(f"collar must be 0 seconds or more, got {collar}.")
    if uem is not None and (missing := [key for key in recording_ids if key not in uem]):
        raise CorpusError(f"The UEM has no region for recording {missing[0]!r}. Add one.")


def _score_recording(
    turns: tuple[Turns, Turns],
    named_turns: tuple[Turns, Turns],
    regions: Iterable[Segment] | None,
    collar: float,
) -> DiarizationErrors:
    # pyannote imports pandas, which takes about a second.
    from pyannote import core
    from pyannote.metrics.diarization import DiarizationErrorRate, JaccardErrorRate
    from pyannote.metrics.identification import IdentificationErrorRate

    def create_annotation(items: Turns) -> core.Annotation:
        records = ((core.Segment(*item[:2]), index, item[2]) for index, item in enumerate(items))
        return core.Annotation.from_records(records)

    if regions is None:
        regions = [Segment(0, max((end for side in turns for _, end, _ in side), default=0))]
    uem = core.Timeline([core.Segment(region.start, region.end) for region in regions])
    reference, hypothesis = map(create_annotation, turns)
    named_reference, named_hypothesis = map(create_annotation, named_turns)
    diarization = DiarizationErrorRate(collar=collar).compute_components(reference, hypothesis, uem)
    jaccard = JaccardErrorRate(collar=collar).compute_components(reference, hypothesis, uem)
    identification = IdentificationErrorRate(collar=collar).compute_components(
        named_reference, named_hypothesis, uem
    )
    return DiarizationErrors(
        speech_seconds=diarization["total"],
        missed_seconds=diarization["missed detection"],
        false_alarm_seconds=diarization["false alarm"],
        confusion_seconds=diarization["confusion"],
        identity_confusion_seconds=identification["confusion"],
        speaker_count=jaccard["speaker count"],
        jaccard_error_sum=jaccard["speaker error"],
    )
