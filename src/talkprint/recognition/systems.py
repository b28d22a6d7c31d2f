"""The named systems, and the background model that ships with them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from talkprint.baselines import wark, wu
from talkprint.core.background import BackgroundModel, deserialize_background
from talkprint.errors import ModelError
from talkprint.experts.base import Expert
from talkprint.experts.face_embedding import FaceEmbeddingExpert
from talkprint.experts.gmm_hmm import AUDIO_HMM, TextDependentExpert
from talkprint.experts.gmm_supervector import GmmSupervectorExpert
from talkprint.experts.lip_texture import LipTextureExpert
from talkprint.experts.speaker_embedding import SpeakerEmbeddingExpert
from talkprint.inference.networks import Networks
from talkprint.recognition.config import DecisionConfig, EnrollmentConfig, SystemConfig
from talkprint.scoring.fusion import Fusion
from talkprint.scoring.reliability import ReliabilityFusion

type BackgroundSource = BackgroundModel | str | os.PathLike[str] | None

SHIPPED_BACKGROUND_PATH = Path(__file__).with_name("background.talkprint")
PRETRAINED = "pretrained"
PRETRAINED_ENROLLMENT = EnrollmentConfig(
    mismatch_llrs=(-0.5, -2.6), support_llr=4, support_fraction=0.5
)
"""A speaker embedder survives a change of microphone, so even a short clip can be refused. One clip
has less influence on its score than on the built-in experts', so less support is required."""

DEFAULT_SYSTEM = SystemConfig(
    name="default",
    experts={
        "voice": GmmSupervectorExpert(),
        "lips": LipTextureExpert(),
        "words": TextDependentExpert("prompted-voice", ("mfcc_cmn",), AUDIO_HMM),
    },
    fusion=ReliabilityFusion(correlated_groups=(("voice", "words"), ("lips", "face"))),
)


def _build_baseline(name: str, experts: Mapping[str, Expert], fusion: Fusion) -> SystemConfig:
    """The papers train on clean audio-visual clips, and calibrate against a whole gallery."""
    return SystemConfig(
        name=name,
        experts=experts,
        fusion=fusion,
        decision=DecisionConfig(has_gaussian_impostors=False),
        enrollment=EnrollmentConfig(refuses_mismatch=False, mismatch_llrs=(-3, -3)),
        calibrates_on_degraded=False,
    )


BUILT_IN_SYSTEMS = {
    system.name: system
    for system in (
        DEFAULT_SYSTEM,
        _build_baseline("wark-static", wark.STATIC_EXPERTS, wark.StandardErrorFusion()),
        _build_baseline("wark-dynamic", wark.DYNAMIC_EXPERTS, wark.StandardErrorFusion()),
        _build_baseline("wark-multi-stream", wark.MULTI_STREAM_EXPERTS, wark.StandardErrorFusion()),
        _build_baseline("wu-fixed", wu.EXPERTS, wu.MultiLevelFusion(estimates_weight=False)),
        _build_baseline("wu-estimated", wu.EXPERTS, wu.MultiLevelFusion(estimates_weight=True)),
    )
}
"""The systems that need no networks."""
SYSTEM_NAMES = (*BUILT_IN_SYSTEMS, PRETRAINED)


def build_pretrained_system(networks: Networks) -> SystemConfig:
    """Return the default system with an embedding expert for each embedder among `networks`."""
    experts = dict(DEFAULT_SYSTEM.experts)
    if networks.speaker_embedder:
        experts["voice"] = SpeakerEmbeddingExpert(networks.speaker_embedder)
    if networks.face_embedder:
        experts["face"] = FaceEmbeddingExpert(networks.face_embedder)
    enrollment = PRETRAINED_ENROLLMENT if networks.speaker_embedder else DEFAULT_SYSTEM.enrollment
    return replace(
        DEFAULT_SYSTEM, name=PRETRAINED, experts=experts, networks=networks, enrollment=enrollment
    )


def get_built_in_system(name: str) -> SystemConfig:
    """Raises ModelError if `name` is not a key of BUILT_IN_SYSTEMS."""
    if name == PRETRAINED:
        raise ModelError(f"system {name!r} extends 'default'. Name that one here.")
    if name not in BUILT_IN_SYSTEMS:
        raise ModelError(f"system must be one of {', '.join(SYSTEM_NAMES)}, got {name!r}.")
    return BUILT_IN_SYSTEMS[name]


def load_background(source: BackgroundSource = None) -> BackgroundModel:
    """Read a background file, by default the shipped one. Raises ModelError."""
    if isinstance(source, BackgroundModel):
        return source
    path = Path(source or SHIPPED_BACKGROUND_PATH)
    try:
        return deserialize_background(path.read_bytes(), str(path))
    except OSError as error:
        raise ModelError(
            f"{path}: {error.strerror}. Give a file created by `talkprint train`."
        ) from error


def select_background(background: BackgroundModel, system: SystemConfig) -> BackgroundModel:
    """Return the part that `system` uses. Raises ModelError if it was not trained for it."""
    if system.name not in background.fusions:
        raise ModelError(
            f"The background model was not trained for the system {system.name!r}. "
            f"Create one with `talkprint train --system {system.name}`."
        )
    model_names = [expert.model_name for expert in system.experts.values()]
    experts = {name: background.experts[name] for name in model_names if name in background.experts}
    fusions = {system.name: background.fusions[system.name]}
    return replace(background, experts=experts, fusions=fusions)
