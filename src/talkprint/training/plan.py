"""Resolves the options of `talkprint train` into systems and the background that they extend."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from talkprint.core.background import BackgroundModel
from talkprint.errors import ModelError
from talkprint.features import ExtractionConfig
from talkprint.inference.networks import ModelSource, find_networks
from talkprint.recognition import SystemConfig
from talkprint.recognition.systems import (
    BUILT_IN_SYSTEMS,
    DEFAULT_SYSTEM,
    PRETRAINED,
    get_built_in_system,
    load_background,
    select_background,
)
from talkprint.training.network_calibration import create_pretrained_pipeline
from talkprint.workers import Workers


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    systems: Sequence[SystemConfig]
    base: BackgroundModel | None = None
    """The background to adapt, or None to train from scratch."""
    extraction: ExtractionConfig = field(default_factory=ExtractionConfig)


def plan_training(
    system_names: Sequence[str], models: ModelSource, workers: Workers, *, adapt: bool
) -> TrainingPlan:
    """Return what to train: by default all built-in systems, or with `models` the pretrained one.

    Raises ModelError for an unknown system, or for an adaptation of several or of a paper's.
    """
    names = list(dict.fromkeys(system_names)) or ([PRETRAINED] if models else [])
    if names == [PRETRAINED]:
        networks = find_networks(models, required=True)
        pipeline = create_pretrained_pipeline(networks, load_background(), workers)
        return TrainingPlan([pipeline.system], pipeline.background, pipeline.system.extraction)
    if adapt and names in ([], [DEFAULT_SYSTEM.name]):
        return TrainingPlan([DEFAULT_SYSTEM], select_background(load_background(), DEFAULT_SYSTEM))
    if adapt or PRETRAINED in names:
        raise ModelError(
            f"Adaptation takes one --system, 'default' or 'pretrained', got {', '.join(names)}."
        )
    return TrainingPlan([get_built_in_system(name) for name in names or BUILT_IN_SYSTEMS])
