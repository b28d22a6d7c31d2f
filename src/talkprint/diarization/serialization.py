"""The tensor forms of the entries of the analysis cache."""

from collections.abc import Mapping

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import TensorGroups, add_prefix, decode_json, encode_json, select_prefix
from talkprint.diarization.types import (
    Diarization,
    RecordingAnalysis,
    Speaker,
    SpeakerSample,
    SpeakerTurn,
)


def serialize_analysis(analysis: RecordingAnalysis) -> TensorGroups:
    """The clip's name is left out, because the same content may have many names."""
    groups = {
        label: {"audio": sample.audio, "face_crops": sample.face_crops}
        for label, sample in analysis.samples.items()
    }
    return groups | {"result": {"json": encode_json(analysis.diarization.as_dict() | {"clip": ""})}}


def deserialize_analysis(groups: TensorGroups, clip_name: str) -> RecordingAnalysis:
    result = decode_json(groups["result"]["json"])
    samples, speakers = {}, []
    for row in result["speakers"]:
        label = row["speaker"]
        samples[label] = SpeakerSample(groups[label]["audio"], groups[label]["face_crops"])
        speakers.append(Speaker(label, row["seconds"], thumbnail=samples[label].thumbnail))
    turns = tuple(
        SpeakerTurn(
            row["start"], row["end"], row["speaker"], face=row["face"] and tuple(row["face"])
        )
        for row in result["turns"]
    )
    diarization = Diarization(clip_name, result["duration"], tuple(speakers), turns)
    return RecordingAnalysis(diarization, samples)


def serialize_features(experts: Mapping[str, ExpertFeatures]) -> TensorGroups:
    return {
        name: {
            "duration": np.array(features.duration),
            "quality": features.quality,
            "window_quality": features.window_quality,
            **add_prefix("tensors", features.tensors),
        }
        for name, features in experts.items()
    }


def deserialize_features(groups: TensorGroups) -> dict[str, ExpertFeatures]:
    return {
        name: ExpertFeatures(
            tensors=select_prefix("tensors", group),
            duration=float(group["duration"]),
            quality=group["quality"],
            window_quality=group["window_quality"],
        )
        for name, group in groups.items()
    }
