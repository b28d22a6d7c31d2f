"""The set of networks that a system uses, and their discovery in a model directory."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from platformdirs import user_data_path

from talkprint.errors import ModelError
from talkprint.inference.onnx_models import detect_task, load_model
from talkprint.inference.protocols import (
    FaceDetector,
    FaceEmbedder,
    Model,
    Segmenter,
    SpeakerEmbedder,
)
from talkprint.inference.runtime import ModelFile
from talkprint.inference.specs import SUPERSEDED_SPECS, Task, find_spec

type ModelDirectory = str | os.PathLike[str] | None
type ModelSource = ModelDirectory | Networks

DOWNLOAD_REMEDY = (
    "Run `talkprint models download`, or give a directory of ONNX files with --models DIR."
)


@dataclass(frozen=True)
class UnavailableModel:
    """Stands for a gallery's network that is not installed. People can still be removed."""

    fingerprint: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Networks:
    """Any subset of the networks. `Gallery(models=...)` takes this in place of a directory."""

    speaker_embedder: SpeakerEmbedder | None = None
    face_embedder: FaceEmbedder | None = None
    face_detector: FaceDetector | None = None
    segmenter: Segmenter | None = None

    @classmethod
    def from_tasks(cls, models: Mapping[Task, Any]) -> Self:
        return cls(
            speaker_embedder=models.get(Task.SPEAKER_EMBEDDING),
            face_embedder=models.get(Task.FACE_EMBEDDING),
            face_detector=models.get(Task.FACE_DETECTION),
            segmenter=models.get(Task.SEGMENTATION),
        )

    def __bool__(self) -> bool:
        return bool(self.by_task)

    @property
    def by_task(self) -> dict[Task, Model]:
        models = self.speaker_embedder, self.face_embedder, self.face_detector, self.segmenter
        return {task: model for task, model in zip(Task, models, strict=True) if model}

    @property
    def fingerprints(self) -> dict[str, str]:
        """By task, of the networks that stored features depend on: all but the segmenter."""
        models = self.by_task.items()
        return {t.value: model.fingerprint for t, model in models if t is not Task.SEGMENTATION}

    def check_availability(self) -> None:
        """Raise ModelError if any of the networks is not installed."""
        for model in self.by_task.values():
            if isinstance(model, UnavailableModel):
                raise ModelError(model.message)


def resolve_model_directory(directory: ModelDirectory = None) -> Path:
    """Return `directory`, else $TALKPRINT_MODELS, else the one in the user's data directory."""
    return Path(
        directory or os.environ.get("TALKPRINT_MODELS") or user_data_path("talkprint") / "models"
    )


def list_model_files(directory: Path) -> list[ModelFile]:
    """Return the directory's ONNX files, without duplicates."""
    files = map(ModelFile.from_path, sorted(directory.glob("[!.]*.onnx", case_sensitive=False)))
    return list({file.sha256: file for file in files}.values())


def get_task(file: ModelFile) -> Task | None:
    """Return the task of a file in the catalog without loading it, and of any other by loading."""
    return spec.task if (spec := find_spec(file.sha256)) else detect_task(file)


def find_networks(source: ModelSource = None, *, required: bool = False) -> Networks:
    """Return the networks for a new gallery.

    Raises ModelError if a directory has two files for one task, or if it has no network and was
    named explicitly or is `required`.
    """
    if isinstance(source, Networks):
        return source
    directory = resolve_model_directory(source)
    files: dict[Task, ModelFile] = {}
    for file in sorted(list_model_files(directory), key=_is_superseded):
        task = get_task(file)
        if task and files.setdefault(task, file) is not file and not _is_superseded(file):
            raise ModelError(
                f"{directory}: {files[task].path.name} and {file.path.name} are each a "
                f"{task.label}. Keep one of them there."
            )
    if not files and (source or required):
        cause = "it holds no supported model" if directory.is_dir() else "no such directory"
        raise ModelError(f"{directory}: {cause}. {DOWNLOAD_REMEDY}")
    return Networks.from_tasks({task: load_model(file, task) for task, file in files.items()})


def resolve_networks(
    fingerprints: Mapping[str, str], front_end: str | None, source: ModelSource, gallery_name: str
) -> Networks:
    """Return the networks with these fingerprints by task, and the segmenter if there is one.

    A network that `source` lacks becomes an UnavailableModel, whose message names the gallery.
    """
    required = {Task(task): fingerprint for task, fingerprint in fingerprints.items()}
    models: dict[Task, Model] = {}
    if isinstance(source, Networks):
        location = "the `models` argument"
        for task, model in source.by_task.items():
            if task is Task.SEGMENTATION or required.get(task) == model.fingerprint:
                models[task] = model
    else:
        location = str(directory := resolve_model_directory(source))
        tasks = {fingerprint: task for task, fingerprint in required.items()}
        for file in list_model_files(directory):
            if file.sha256 in tasks:
                models[tasks[file.sha256]] = load_model(file, tasks[file.sha256], front_end)
            elif _is_segmenter(file):
                models[Task.SEGMENTATION] = load_model(file, Task.SEGMENTATION)
    missing = {task: fingerprint for task, fingerprint in required.items() if task not in models}
    message = _format_missing_message(missing, location, gallery_name)
    return Networks.from_tasks(
        models | {t: UnavailableModel(f, message) for t, f in missing.items()}
    )


def _is_superseded(file: ModelFile) -> bool:
    return find_spec(file.sha256) in SUPERSEDED_SPECS


def _is_segmenter(file: ModelFile) -> bool:
    try:
        return get_task(file) is Task.SEGMENTATION
    except ModelError:  # a file that the gallery does not need must not block it
        return False


def _format_missing_message(missing: Mapping[Task, str], location: str, gallery_name: str) -> str:
    names = " and the ".join(f"{t.label} {fingerprint[:12]}" for t, fingerprint in missing.items())
    remedy = (
        f"Run `talkprint models download --gallery {gallery_name}`"
        if all(map(find_spec, missing.values()))
        else "Give the directory that it was created with as --models DIR"
    )
    return (
        f"{gallery_name}: it was created with the {names}, which {location} does not hold. "
        f"{remedy}, or move to the installed models with `talkprint rebuild --from CORPUS`."
    )
