"""Creates the pipeline of a new gallery, and restores that of an existing one.

Requesting another system or background than a gallery's own is an error, never a wrong score.
"""

from dataclasses import dataclass, field

from talkprint.core.background import BackgroundModel, deserialize_background, serialize_background
from talkprint.core.tensors import serialize_tensors
from talkprint.errors import GalleryError, ModelError
from talkprint.inference.networks import ModelSource, find_networks, resolve_networks
from talkprint.inference.onnx_models import OnnxModel
from talkprint.inference.runtime import RUNTIME_REQUIREMENT, is_runtime_installed
from talkprint.recognition import RecognitionPipeline, SystemConfig
from talkprint.recognition.systems import (
    BUILT_IN_SYSTEMS,
    DEFAULT_SYSTEM,
    PRETRAINED,
    BackgroundSource,
    build_pretrained_system,
    get_built_in_system,
    load_background,
    select_background,
)
from talkprint.storage import GallerySettings
from talkprint.training.network_calibration import create_pretrained_pipeline, recalibrate_format_1
from talkprint.workers import Workers


@dataclass(frozen=True)
class GalleryOptions:
    """The caller's arguments, as `Gallery` documents them."""

    system: str | SystemConfig | None = None
    background: BackgroundSource = None
    models: ModelSource = None
    workers: Workers = field(default_factory=Workers)

    @property
    def system_name(self) -> str | None:
        return self.system.name if isinstance(self.system, SystemConfig) else self.system


def create_pipeline(options: GalleryOptions) -> RecognitionPipeline:
    """Return the pipeline of a new gallery: with the networks, unless another system is named."""
    background, system = load_background(options.background), options.system
    if system in (None, PRETRAINED) and (
        networks := find_networks(options.models, required=bool(system))
    ):
        return create_pretrained_pipeline(networks, background, options.workers.local)
    if not isinstance(system, SystemConfig):
        system = get_built_in_system(system or DEFAULT_SYSTEM.name)
    return RecognitionPipeline(system, select_background(background, system))


def build_settings(pipeline: RecognitionPipeline) -> GallerySettings:
    """Return what a gallery stores, for `restore_pipeline`."""
    return GallerySettings(pipeline.system.name, serialize_background(pipeline.background))


def restore_pipeline(
    settings: GallerySettings, options: GalleryOptions, gallery_name: str
) -> RecognitionPipeline:
    """Return an existing gallery's pipeline, without its adaptation. Raises GalleryError."""
    name = settings.system_name
    if options.system_name not in (None, name):
        raise GalleryError(
            f"{gallery_name}: it was created with the system {name!r}, not "
            f"{options.system_name!r}. Omit the system, or change it with `talkprint rebuild`."
        )
    try:
        background = deserialize_background(settings.background_data, gallery_name)
    except ModelError as error:
        raise GalleryError(str(error)) from error
    if isinstance(options.system, SystemConfig):
        system = options.system
    elif name == PRETRAINED:
        fingerprints, front_end = background.network_fingerprints, background.front_end
        networks = resolve_networks(fingerprints, front_end, options.models, gallery_name)
        system = build_pretrained_system(networks)
    elif name in BUILT_IN_SYSTEMS:
        system = BUILT_IN_SYSTEMS[name]
    else:
        raise GalleryError(
            f"{gallery_name}: its system {name!r} is not built in. Pass its SystemConfig as "
            "`system`, or upgrade talkprint."
        )
    if options.background and not _is_derived(
        background, load_background(options.background), system
    ):
        raise GalleryError(
            f"{gallery_name}: it was created with another background model than the one given. "
            "Omit the background, or enroll into a new gallery."
        )
    if name == PRETRAINED:
        background = recalibrate_format_1(background, system, options.workers.local)
    return RecognitionPipeline(system, background)


def describe_models(system: SystemConfig) -> str:
    """Return a phrase such as "the pretrained models in /models: sface.onnx (face)"."""
    if not (models := system.networks.by_task):
        return f"the built-in models (system {system.name})"
    paths = {
        task: model.file.path for task, model in models.items() if isinstance(model, OnnxModel)
    }
    names = (
        f"{paths[t].name if t in paths else m.fingerprint[:12]} ({t})" for t, m in models.items()
    )
    location = f" in {next(iter(paths.values())).parent}" if paths else ""
    return f"the pretrained models{location}: {', '.join(names)}"


def describe_missing_networks(system: SystemConfig) -> str | None:
    """Return what the default system loses without networks, with the remedy, or None."""
    if system is not DEFAULT_SYSTEM:
        return None
    remedy = "Run `talkprint models download` and create a new gallery."
    return (
        "The built-in models need the enrollment's camera and microphone: on recordings from other "
        f'days and devices they mostly answer "unsure". '
        f"{remedy if is_runtime_installed() else RUNTIME_REQUIREMENT}"
    )


def _is_derived(stored: BackgroundModel, source: BackgroundModel, system: SystemConfig) -> bool:
    if system.name != PRETRAINED or PRETRAINED in source.fusions:
        return serialize_background(select_background(source, system)) == serialize_background(
            stored
        )
    names = {e.model_name for e in DEFAULT_SYSTEM.experts.values()} & stored.experts.keys()
    first, second = ({n: b.experts.get(n, {}) for n in names} for b in (stored, source))
    return serialize_tensors(first) == serialize_tensors(second)
