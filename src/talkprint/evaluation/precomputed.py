"""Selects the systems that can run on a corpus of precomputed features."""

from collections.abc import Sequence
from dataclasses import replace

from talkprint.core.text import tokenize_text
from talkprint.corpus import Entry
from talkprint.degradations import Condition
from talkprint.errors import ClipError, ModelError, TalkprintError
from talkprint.features import extract_features
from talkprint.recognition.systems import BUILT_IN_SYSTEMS, get_built_in_system


def select_precomputed_systems(
    entries: Sequence[Entry], system_names: Sequence[str], conditions: Sequence[Condition]
) -> Sequence[str]:
    """Return `system_names`, or by default the first system that can use the entries' arrays."""
    if any(condition.degradations for condition in conditions):
        raise TalkprintError("Precomputed features cannot be degraded. Omit --snr and --condition.")
    compatible = _find_compatible_systems(entries)
    for name in system_names:
        if get_built_in_system(name).name not in compatible:
            raise ModelError(
                f"The system {name!r} needs recordings, and this corpus holds precomputed "
                f"features. Only the papers' systems can use those: {', '.join(compatible)}."
            )
    return system_names or compatible[:1]


def _find_compatible_systems(entries: Sequence[Entry]) -> list[str]:
    for entry in entries:
        try:
            features = replace(extract_features(entry.clip), words=tokenize_text(entry.text))
        except ClipError:
            continue
        if names := [
            name
            for name, system in BUILT_IN_SYSTEMS.items()
            if any(expert.accepts_features(features) for expert in system.experts.values())
        ]:
            return names
    return list(BUILT_IN_SYSTEMS)
