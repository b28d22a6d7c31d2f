"""The background model, and its file format."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from talkprint.core.files import write_atomically
from talkprint.core.tensors import (
    CorruptDataError,
    TensorGroups,
    Tensors,
    add_prefix,
    decode_json,
    deserialize_tensors,
    encode_json,
    select_prefix,
    serialize_tensors,
)
from talkprint.errors import ModelError

FORMAT_VERSION = 2
MAGIC = b"talkprint background\n"
_FORMAT_1_SYSTEMS = frozenset(
    {"default", "pretrained", "wark-static", "wark-dynamic", "wark-multi-stream"}
    | {"wu-fixed", "wu-estimated"}
)


@dataclass(frozen=True, eq=False)
class BackgroundModel:
    """The parameters trained on background speakers, who are never enrolled."""

    experts: Mapping[str, Tensors]
    """By `Expert.model_name`."""
    fusions: Mapping[str, Tensors] = field(default_factory=dict)
    """By system name."""
    network_fingerprints: Mapping[str, str] = field(default_factory=dict)
    """The pretrained networks that the parameters belong to, by task."""
    front_end: str | None = None
    """The filter bank variant of the speaker embedder among those networks."""


def serialize_background(background: BackgroundModel) -> bytes:
    """Return the bytes of a format 2 background file."""
    networks = {"hashes": dict(background.network_fingerprints), "front_end": background.front_end}
    groups = add_prefix("expert", background.experts) | add_prefix("fusion", background.fusions)
    groups["networks"] = {"json": encode_json(networks)}
    groups["versions"] = {"format": np.array(FORMAT_VERSION)}
    return MAGIC + serialize_tensors(groups)


def deserialize_background(data: bytes, source_name: str) -> BackgroundModel:
    """Parse a background file of format 1 or 2. Raises ModelError, naming `source_name`."""
    try:
        groups = deserialize_tensors(data.removeprefix(MAGIC) if data.startswith(MAGIC) else b"")
    except CorruptDataError:
        raise ModelError(
            f"{source_name}: it is damaged, or not a background model. "
            "Create one with `talkprint train`."
        ) from None
    version = int(groups.pop("versions")["format"])
    check_format_version(version, FORMAT_VERSION, source_name, ModelError)
    if version == 1:
        groups = _migrate_format_1(groups)
    networks = decode_json(groups["networks"]["json"])
    experts, fusions = select_prefix("expert", groups), select_prefix("fusion", groups)
    return BackgroundModel(experts, fusions, networks["hashes"], networks["front_end"])


def save_background(background: BackgroundModel, path: str | os.PathLike[str]) -> None:
    """Write a background file atomically. Raises OSError."""
    write_atomically(Path(path), serialize_background(background))


def check_format_version(
    version: int, max_version: int, source_name: str, error_type: type[Exception]
) -> None:
    """Raise `error_type` unless `version` is from 1 to `max_version`."""
    if version > max_version:
        raise error_type(
            f"{source_name}: format {version} is from a newer talkprint, and this one reads up to "
            f"format {max_version}. Upgrade talkprint."
        )
    if version < 1:
        raise error_type(
            f"{source_name}: format {version} is older than any released format, so it cannot be "
            "migrated. Create the file again."
        )


def _migrate_format_1(groups: TensorGroups) -> TensorGroups:
    """Format 1 has experts and fusions in one namespace, and the networks inside a fusion."""
    no_networks = encode_json({"hashes": {}, "front_end": None})
    migrated = {"networks": {"json": groups.get("pretrained", {}).pop("networks", no_networks)}}
    for name, tensors in groups.items():
        migrated[f"{'fusion' if name in _FORMAT_1_SYSTEMS else 'expert'}.{name}"] = tensors
    return migrated
