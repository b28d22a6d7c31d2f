"""Downloads networks from the Hugging Face hub. No other module opens an outgoing connection."""

import logging
import os
import tempfile
from pathlib import Path

import numpy as np

from talkprint.errors import ModelError
from talkprint.inference.front_ends import FACE_CROP_PIXELS
from talkprint.inference.networks import list_model_files
from talkprint.inference.onnx_models import (
    OnnxFaceDetector,
    OnnxFaceEmbedder,
    OnnxSegmenter,
    OnnxSpeakerEmbedder,
    detect_task,
    load_model,
)
from talkprint.inference.runtime import ModelFile
from talkprint.inference.specs import ModelSpec

logger = logging.getLogger(__name__)

# The hub client reads these on import. Its telemetry reports which tools run it, and its Xet
# transport writes caches and logs outside the model directory.
_HUB_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}


def download_model(spec: ModelSpec, directory: Path) -> Path:
    """Fetch a file into `directory`, unless it is there under any name, and return its path.

    The file is installed only if its SHA-256 is right and it passes the self-test.
    Raises ModelError otherwise.
    """
    for installed in list_model_files(directory):
        if installed.sha256 == spec.sha256:
            return installed.path
    remedy = f"Retry, or fetch {spec.url} another way and put it in {directory}."
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".download-") as staging_directory:
        try:
            path = _fetch_file(spec, staging_directory)
        except Exception as error:  # the hub's errors and its HTTP client's have no common base
            cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            raise ModelError(f"{spec.title}: the download failed: {cause}. {remedy}") from error
        file = ModelFile.from_path(path)
        if file.sha256 != spec.sha256:
            raise ModelError(
                f"{spec.title}: the download has SHA-256 {file.sha256}, not {spec.sha256}. {remedy}"
            )
        run_self_test(file, spec)
        # The hub's name, such as model.onnx, could be that of a file of the user's own.
        return path.replace(directory / f"{spec.task}-{spec.sha256[:12]}.onnx")


def run_self_test(file: ModelFile, spec: ModelSpec) -> None:
    """Run the file on seeded noise. Raises ModelError unless it behaves as `spec` states."""
    if (task := detect_task(file)) is not spec.task:
        raise ModelError(f"{spec.title}: its task is {task}, expected {spec.task}.")
    rng = np.random.default_rng(0)
    audio = rng.normal(0, 0.1, 32_000).astype(np.float32)
    image = rng.integers(256, size=(FACE_CROP_PIXELS, FACE_CROP_PIXELS, 3), dtype=np.uint8)
    dimension = None
    match model := load_model(file, spec.task):
        case OnnxSpeakerEmbedder():
            dimension = len(model.embed_audio(audio))
        case OnnxFaceEmbedder():
            dimension = len(model.embed_face(image))
        case OnnxFaceDetector():
            model.detect_faces(image)
        case OnnxSegmenter():
            model.segment_windows(audio[None])
    if dimension != spec.dimension:
        raise ModelError(f"{spec.title}: its dimension is {dimension}, expected {spec.dimension}.")


def _fetch_file(spec: ModelSpec, directory: str) -> Path:
    os.environ.update(_HUB_ENVIRONMENT)
    from huggingface_hub import hf_hub_download

    logger.info("Downloading %s", spec.url)
    # The repositories are public, so the user's stored token is never sent.
    options = {"revision": spec.revision, "local_dir": directory, "cache_dir": directory}
    return Path(hf_hub_download(spec.repository, spec.filename, token=False, **options))  # type: ignore[call-overload]
