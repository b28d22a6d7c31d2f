"""Migrates a format 1 SQLite gallery to format 2.

In format 1, a blob has one tensor group for each expert, beside the reserved groups "checks",
"owner" and "fusion". `NAME@SNR` holds an expert's features with noise added.
"""

import sqlite3
from dataclasses import replace

from talkprint.core.templates import Adaptation, EnrollmentFeatures, ExpertFeatures
from talkprint.core.tensors import TensorGroups, Tensors, decode_json, deserialize_tensors
from talkprint.core.text import DIGITS
from talkprint.storage import encoding

_SCHEMA_CHANGES = (
    "ALTER TABLE clips RENAME COLUMN sample TO features",
    "DELETE FROM models",
    "DELETE FROM sketches",
    "ALTER TABLE models RENAME COLUMN arrays TO reference",
    "ALTER TABLE sketches RENAME COLUMN role TO expert",
    "UPDATE settings SET key = 'adaptation' WHERE key = 'learned'",
)


def migrate_format_1(connection: sqlite3.Connection) -> None:
    """Convert the schema and the clips in the caller's transaction, and delete the references."""
    for statement in _SCHEMA_CHANGES:
        connection.execute(statement)
    for table, column, condition, convert_blob in (
        ("clips", "features", "TRUE", _convert_enrollment_features),
        ("settings", "value", "key = 'adaptation'", _convert_adaptation),
    ):
        select = f"SELECT CAST({column} AS BLOB) FROM {table} WHERE rowid = ?"
        update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
        for row in connection.execute(f"SELECT rowid FROM {table} WHERE {condition}").fetchall():
            (blob,) = connection.execute(select, row).fetchone()
            connection.execute(update, [convert_blob(blob), *row])


def _convert_enrollment_features(data: bytes) -> bytes:
    groups = deserialize_tensors(data)
    groups.pop("checks", None)  # synchrony no longer adapts to the person
    teaching = _convert_teaching_features(groups)
    experts: dict[str, ExpertFeatures] = {}
    augmented: dict[float, dict[str, ExpertFeatures]] = {}
    for key, tensors in groups.items():
        name, _, snr_db = key.partition("@")
        target = augmented.setdefault(float(snr_db), {}) if snr_db else experts
        target[name] = _parse_expert_features(tensors)
    augmented = dict(sorted(augmented.items(), reverse=True))
    return encoding.encode_enrollment_features(EnrollmentFeatures(experts, augmented, teaching))


def _convert_teaching_features(groups: TensorGroups) -> Tensors:
    """Return a transcript with c1 to c19, from the first expert that stored both."""
    for tensors in groups.values():
        if "wark_audio" in tensors and (words := decode_json(tensors["words"])):
            teaching = {"words": tensors["words"], "speech": tensors["counted"]}
            teaching["cepstra"] = tensors["wark_audio"][:, :19]
            return {} if set(words) <= set(DIGITS) else teaching
    return {}


def _parse_expert_features(tensors: Tensors) -> ExpertFeatures:
    features = ExpertFeatures(tensors, float(tensors.pop("seconds")), tensors.pop("cues"))
    return replace(features, window_quality=tensors.pop("window_cues", features.window_quality))


def _convert_adaptation(data: bytes) -> bytes:
    groups = deserialize_tensors(data)
    fusion = groups.pop("fusion", {})
    return encoding.encode_adaptation(Adaptation(groups, fusion))
