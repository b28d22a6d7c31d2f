"""A system as data: its experts, its fusion, and every decision threshold."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from talkprint.core.types import Modality
from talkprint.experts.base import Expert
from talkprint.features import OPTIONAL_STREAMS, ExtractionConfig
from talkprint.features.speakers.multiple import MultipleSpeakerConfig
from talkprint.inference.networks import Networks
from talkprint.pad import PadConfig
from talkprint.scoring.fusion import Fusion

DEFAULT_FALSE_MATCH_RATE = 0.001
DEFAULT_TOP = 5


@dataclass(frozen=True, kw_only=True)
class DecisionConfig:
    max_fpir_ratio: float = 10
    """`identify` names a non-mated probe at most this many times as often as `verify` accepts one
    impostor, however large the gallery."""
    has_gaussian_impostors: bool = True
    """Whether the fusion models the impostors' tail. If not, thresholds use Markov's inequality."""
    reject_llr: float = -math.log(20)
    """At or below it, `verify` rejects and `identify` returns "unknown" (20:1)."""
    min_margin_llr: float = math.log(20)
    """Between the first two candidates of a match."""
    veto_llr: float = -math.log(10)
    """An expert below it prevents an accept or a match."""
    veto_override_llr: float = 10.0
    """An expert at or above it overrides the veto of one that scores the same evidence."""
    still_image_experts: tuple[str, ...] = ("face",)
    """The experts that a photograph can satisfy."""
    min_llr_without_face: float = 2.0
    """What `verify` requires of the other experts whenever one of those takes part."""


@dataclass(frozen=True, kw_only=True)
class EnrollmentConfig:
    refuses_mismatch: bool = True
    """Whether a clip of another person is refused, and not only noted. It needs a fusion that is
    calibrated for a gallery of one."""
    mismatch_llrs: tuple[float, float] = -2, -2
    """The LLR against the person's other clips below which a clip is refused, when the experts'
    lowest quality is 0.8 or less and when it is 1, which makes a poor genuine LLR more negative."""
    session_mismatch_llr: float = -1
    """Likewise if two experts are against a clip, and three or more others all clearly match."""
    support_llr: float = 7
    """A stored clip enters the reference if it reaches this LLR against one of the others..."""
    support_fraction: float = 0.8
    support_margin: float = 1.5
    """...or comes within this of `support_fraction` of the LLR that is expected of such a pair."""
    expert_mismatch_llr: float = -math.log(10)
    """An expert leaves out a stored clip that is below this LLR against all the others."""
    max_false_duplicate_rate: float = 0.0005
    """The rate at which a new person may be refused as one who is already enrolled."""
    recommended_speech_seconds: float = 8


@dataclass(frozen=True, kw_only=True)
class SystemConfig:
    name: str
    experts: Mapping[str, Expert]
    """By the name under which each appears in a result's evidence."""
    fusion: Fusion
    networks: Networks = field(default_factory=Networks)
    decision: DecisionConfig = field(default_factory=DecisionConfig)
    enrollment: EnrollmentConfig = field(default_factory=EnrollmentConfig)
    pad: PadConfig = field(default_factory=PadConfig)
    multiple_speakers: MultipleSpeakerConfig = field(default_factory=MultipleSpeakerConfig)
    calibrates_on_degraded: bool = True
    """Whether the fusion is trained on degraded and audio-only trials too."""
    version: int = 2
    """Incremented whenever a released system's settings change. `evaluate` records it."""

    @property
    def extraction(self) -> ExtractionConfig:
        required = {stream for expert in self.experts.values() for stream in expert.streams}
        return ExtractionConfig(
            streams=OPTIONAL_STREAMS & required,
            face_detector=self.networks.face_detector,
            segmenter=self.networks.segmenter,
        )

    def get_modalities(self, expert_names: Iterable[str]) -> frozenset[Modality]:
        """Return the modalities that any of these experts uses."""
        return frozenset(m for name in expert_names for m in self.experts[name].modalities)

    def get_primary_expert_name(self, modality: Modality) -> str:
        """Return the name of the first expert that uses this modality alone, or ""."""
        return next((name for name, e in self.experts.items() if e.modalities == {modality}), "")
