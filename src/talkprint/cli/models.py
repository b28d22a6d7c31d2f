"""The `models` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit

from talkprint.cli import options
from talkprint.cli.output import print_error, print_json, print_message, print_table
from talkprint.errors import ModelError

if TYPE_CHECKING:
    from talkprint.inference.specs import ModelSpec

UNUSED = "unused"


def manage_models(
    action: Annotated[
        Literal["list", "download"],
        Argument(help="download fetches 75 MB from Hugging Face, and what the gallery needs."),
    ] = "list",
    models: options.Models = None,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List the pretrained models, or download, test and calibrate them."""
    from talkprint.inference.networks import DOWNLOAD_REMEDY, resolve_model_directory
    from talkprint.inference.runtime import RUNTIME_REQUIREMENT, is_runtime_installed

    directory = resolve_model_directory(models)
    succeeded = action == "list" or _download_models(directory, gallery_path, jobs)
    rows = _list_models(directory)
    if not is_runtime_installed():
        print_message(RUNTIME_REQUIREMENT)
    elif succeeded and not any(row["installed"] and row["kind"] != UNUSED for row in rows):
        print_message(f"No pretrained model is in {directory}. {DOWNLOAD_REMEDY}")
    if as_json:
        for row in rows:
            print_json(row)
    else:
        cells = [
            row | {"installed": "yes" if row["installed"] else "no", "sha256": row["sha256"][:12]}
            for row in rows
        ]
        headers = "Kind", "Model", "License", "Installed", "File", "SHA256"
        print_table(headers, [list(row.values()) for row in cells])
    raise Exit(0 if succeeded else 2)


def _download_models(directory: Path, gallery_path: Path, jobs: int | None) -> bool:
    """Return whether every download succeeded. One failure does not stop the others."""
    from talkprint.inference.download import download_model
    from talkprint.inference.networks import find_networks
    from talkprint.inference.runtime import import_runtime
    from talkprint.training.network_calibration import calibrate_networks

    import_runtime()  # fail before the download, not after it
    succeeded = True
    for spec in _select_specs(directory, gallery_path):
        try:
            print_message(f"{spec.title} ({spec.license}) is in {download_model(spec, directory)}.")
        except ModelError as error:
            print_error(str(error))
            succeeded = False
    if succeeded:
        print_message("Calibrating the models for this machine.")
        calibrate_networks(find_networks(directory), options.create_workers(jobs))
    return succeeded


def _select_specs(directory: Path, gallery_path: Path) -> list[ModelSpec]:
    """Return the defaults, except for a task that the user's own file fills, and the gallery's."""
    from talkprint.gallery.repository import list_required_specs
    from talkprint.inference.networks import get_task, list_model_files
    from talkprint.inference.specs import DEFAULT_SPECS, find_spec

    filled = {get_task(file) for file in list_model_files(directory) if not find_spec(file.sha256)}
    defaults = [spec for spec in DEFAULT_SPECS if spec.task not in filled]
    return list(dict.fromkeys([*defaults, *list_required_specs(gallery_path)]))


def _list_models(directory: Path) -> list[dict[str, Any]]:
    from talkprint.inference.networks import get_task, list_model_files
    from talkprint.inference.specs import DEFAULT_SPECS, find_spec

    rows = []
    for file in list_model_files(directory):
        spec = find_spec(file.sha256)
        title, terms = (spec.title, spec.license) if spec else ("your own", "see its source")
        rows.append(
            [str(get_task(file) or UNUSED), title, terms, True, str(file.path), file.sha256]
        )
    installed_tasks = {row[0] for row in rows}
    rows += [
        [str(s.task), s.title, s.license, False, f"{s.repository}/{s.filename}", s.sha256]
        for s in DEFAULT_SPECS
        if s.task not in installed_tasks
    ]
    keys = "kind", "model", "licence", "installed", "file", "sha256"
    return [dict(zip(keys, row, strict=True)) for row in rows]
