"""Voice and face embeddings of clips, with no gallery."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from talkprint.core.results import Failure, Result
from talkprint.errors import ClipError
from talkprint.experts.embedding import EMBEDDINGS
from talkprint.experts.face_embedding import FaceEmbeddingExpert
from talkprint.experts.speaker_embedding import SpeakerEmbeddingExpert
from talkprint.features import OPTIONAL_STREAMS, ExtractionConfig, extract_features
from talkprint.features.photographs import extract_photograph_features
from talkprint.inference.networks import ModelSource, Networks, find_networks
from talkprint.inference.onnx_models import OnnxModel
from talkprint.inference.protocols import Model
from talkprint.inference.specs import find_spec
from talkprint.inference.xvector import XVectorEmbedder
from talkprint.media import ClipLike, get_clip_name, is_image
from talkprint.recognition.feedback import build_acquisition_error
from talkprint.workers import Workers


@dataclass(frozen=True, eq=False)
class Embeddings(Result):
    """Each vector is (D,) float32 of unit length, or None if the clip has no speech or no face.

    Compare vectors by their dot product, and only those of the same model.
    """

    clip: str
    voice: np.ndarray | None = field(repr=False)
    face: np.ndarray | None = field(repr=False)
    voice_model: str
    """The model's name, and the start of its fingerprint."""
    face_model: str | None
    """None without a face network."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "clip": self.clip,
            "voice": None if self.voice is None else self.voice.tolist(),
            "face": None if self.face is None else self.face.tolist(),
            "voice_model": self.voice_model,
            "face_model": self.face_model,
        }


def embed(clip: ClipLike, *, models: ModelSource = None) -> Embeddings:
    """Return the embeddings of a clip of one person, or of a photograph.

    `models` is as for `Gallery`. Without a voice network, the built-in x-vector model is used.

    Raises:
        ClipError: The clip cannot be read, or has neither speech nor a face that can be embedded.
    """
    return compute_embeddings(find_networks(models), clip)


def embed_all(
    clips: Sequence[ClipLike], *, models: ModelSource = None, workers: Workers | None = None
) -> Iterator[Embeddings | Failure]:
    """Run `embed` on all cores, and yield the results in order."""
    function = partial(compute_embeddings, find_networks(models))
    workers = (workers or Workers()).configure_for_clips(clips)
    return (
        Failure(get_clip_name(clip), str(item), item.causes)
        if isinstance(item, ClipError)
        else item
        for clip, item in zip(
            clips, workers.map_with_errors(function, clips, "Embedding"), strict=True
        )
    )


def compute_embeddings(networks: Networks, clip: ClipLike) -> Embeddings:
    speaker_embedder, face_embedder = (
        networks.speaker_embedder or XVectorEmbedder(),
        networks.face_embedder,
    )
    experts: dict[str, Any] = {"voice": SpeakerEmbeddingExpert(speaker_embedder)}
    if face_embedder:
        experts["face"] = FaceEmbeddingExpert(face_embedder)
    config = ExtractionConfig(
        streams=OPTIONAL_STREAMS & {name for expert in experts.values() for name in expert.streams},
        face_detector=networks.face_detector,
        segmenter=networks.segmenter,
    )
    if is_image(clip):
        features = extract_photograph_features(clip, config)
    else:
        features = extract_features(clip, video=bool(face_embedder), config=config)
    vectors = {
        name: expert.extract_features({}, features, enrolling=False).tensors[EMBEDDINGS][0]
        for name, expert in experts.items()
        if expert.accepts_features(features)
    }
    if not vectors:
        raise build_acquisition_error(features, config.subsampling)
    return Embeddings(
        clip=features.name,
        voice=vectors.get("voice"),
        face=vectors.get("face"),
        voice_model=_describe_model(speaker_embedder),
        face_model=_describe_model(face_embedder) if face_embedder else None,
    )


def serialize_embeddings(results: Sequence[Embeddings]) -> bytes:
    """Return an .npz archive of one or more results, which loads without pickle.

    `clips` is (N,). `voice` and `face` are (N, D), with a row of NaN for a clip that has none, and
    are left out with their `*_model` if no clip has one.
    """
    arrays: dict[str, Any] = {"clips": np.array([result.clip for result in results])}
    for key, model, vectors in (
        ("voice", results[0].voice_model, [result.voice for result in results]),
        ("face", results[0].face_model, [result.face for result in results]),
    ):
        if present := [vector for vector in vectors if vector is not None]:
            missing = np.full_like(present[0], np.nan)
            arrays[key] = np.stack([missing if vector is None else vector for vector in vectors])
            arrays[f"{key}_model"] = np.array(model)
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def _describe_model(model: Model) -> str:
    if spec := find_spec(model.fingerprint):
        name = spec.title
    elif isinstance(model, XVectorEmbedder):
        name = "talkprint x-vector"
    else:
        name = model.file.path.name if isinstance(model, OnnxModel) else type(model).__name__
    return f"{name} ({model.fingerprint[:12]})"
