"""The catalog of known networks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Task(StrEnum):
    """What a network does. The values are stored in galleries and printed by `talkprint models`."""

    SPEAKER_EMBEDDING = "voice"
    FACE_EMBEDDING = "face"
    FACE_DETECTION = "detector"
    SEGMENTATION = "segmenter"

    @property
    def label(self) -> str:
        return "face detector" if self is Task.FACE_DETECTION else f"{self.value} model"


@dataclass(frozen=True, kw_only=True)
class ScoreModel:
    """An embedder's calibration scalars, from `benchmarks/network_calibration.py`.

    The regression coefficients are by the name of a quality measure, with an "intercept".
    """

    impostor_mean: Mapping[str, float]
    impostor_std: float
    d_prime: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """One published ONNX file, pinned to a Hugging Face revision."""

    task: Task
    title: str
    license: str
    repository: str
    filename: str
    revision: str
    sha256: str
    dimension: int | None = None
    """Of the embedding."""
    front_end: str | None = None
    """A key of `FRONT_ENDS`, for a speaker embedder."""
    signature: tuple[float, ...] = ()
    """The cosines between its embeddings of fixed synthetic inputs, which other exports share."""
    score_model: ScoreModel | None = field(default=None, hash=False)
    """None for an embedder that is calibrated like an unknown one."""

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.filename}"


CAMPPLUS = ModelSpec(
    task=Task.SPEAKER_EMBEDDING,
    title="3D-Speaker CAM++",
    license="Apache-2.0",
    repository="csukuangfj/speaker-embedding-models",
    filename="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    dimension=192,
    front_end="3d-speaker",
    signature=(
        *(0.76, 0.68, 0.6, 0.49, 0.48, 0.83, 0.69, 0.58),
        *(0.55, 0.9, 0.73, 0.66, 0.84, 0.71, 0.86),
    ),
    score_model=ScoreModel(
        impostor_mean={
            "within_score": 0.244,
            "inverse_clip_count": 0.163,
            "probe_reliability": 0.376,
            "reference_reliability": -0.35,
            "channel_similarity": 0.203,
            "reference_narrowband": 0.323,
            "band_mismatch": 0.065,
            "probe_noise": 0.033,
            "reference_noise": 0.259,
            "shared_noise": -0.034,
            "reference_clarity": 0.278,
            "intercept": -0.517,
        },
        impostor_std=0.208,
        d_prime={
            "within_score": 2.04,
            "inverse_clip_count": -0.03,
            "probe_reliability": 4.96,
            "reference_reliability": 0.42,
            "channel_similarity": 0.8,
            "reference_narrowband": -0.59,
            "band_mismatch": -1.14,
            "probe_noise": -0.89,
            "reference_noise": -0.49,
            "shared_noise": 0.09,
            "reference_clarity": -0.48,
            "intercept": -2.4,
        },
    ),
)
RESNET34 = ModelSpec(
    task=Task.SPEAKER_EMBEDDING,
    title="WeSpeaker ResNet34-LM",
    license="CC BY 4.0",
    repository="Wespeaker/wespeaker-voxceleb-resnet34-LM",
    filename="voxceleb_resnet34_LM.onnx",
    revision="f0c48c298fd835726c27956a5d617bad7115627e",
    sha256="7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068",
    dimension=256,
    front_end="wespeaker",
)
SFACE = ModelSpec(
    task=Task.FACE_EMBEDDING,
    title="SFace 2021dec",
    license="Apache-2.0",
    repository="opencv/face_recognition_sface",
    filename="face_recognition_sface_2021dec.onnx",
    revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    dimension=128,
    signature=(
        *(0.42, 0.33, 0.63, 0.66, 0.34, 0.56, 0.68, 0.56),
        *(0.9, 0.38, 0.59, 0.57, 0.57, 0.63, 0.5),
    ),
    score_model=ScoreModel(
        impostor_mean={
            "probe_blur": -0.073,
            "reference_blur": 0.152,
            "shared_blur": 0.407,
            "probe_occlusion": -0.055,
            "reference_occlusion": 0.159,
            "shared_occlusion": 0.056,
            "intercept": 0.122,
        },
        impostor_std=0.153,
        d_prime={
            "probe_blur": -4.81,
            "reference_blur": -0.63,
            "shared_blur": 1.92,
            "probe_occlusion": -2.63,
            "reference_occlusion": -0.93,
            "shared_occlusion": 2.46,
            "intercept": 4.66,
        },
    ),
)
YUNET = ModelSpec(
    task=Task.FACE_DETECTION,
    title="YuNet 2023mar",
    license="MIT",
    repository="opencv/face_detection_yunet",
    filename="face_detection_yunet_2023mar.onnx",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
PYANNOTE_SEGMENTATION = ModelSpec(
    task=Task.SEGMENTATION,
    title="pyannote segmentation-3.0",
    license="MIT",
    repository="csukuangfj/sherpa-onnx-pyannote-segmentation-3-0",
    filename="model.onnx",
    revision="9403a6902bb58e3d5ae8c7e77c3422de279db2e0",
    sha256="220ad67ca923bef2fa91f2390c786097bf305bceb5e261d4af67b38e938e1079",
)

DEFAULT_SPECS = CAMPPLUS, SFACE, YUNET, PYANNOTE_SEGMENTATION
"""What `talkprint models download` fetches."""
SUPERSEDED_SPECS = (RESNET34,)
"""Fetched only for a gallery that needs them, and the last choice for a new gallery."""


def find_spec(sha256: str) -> ModelSpec | None:
    """Return the spec of the file with this hash, or None if the file is not in the catalog."""
    return next((s for s in (*DEFAULT_SPECS, *SUPERSEDED_SPECS) if s.sha256 == sha256), None)
