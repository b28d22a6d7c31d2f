"""The interface between a gallery and its database."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from talkprint.core.results import Person
from talkprint.core.templates import Adaptation, EnrollmentFeatures, Reference


@dataclass(frozen=True, eq=False)
class GallerySettings:
    """A gallery holds a copy of its background model, so it scores alike on every machine."""

    system_name: str
    background_data: bytes

    @cached_property
    def fingerprint(self) -> bytes:
        return hashlib.sha256(self.system_name.encode() + self.background_data).digest()


@dataclass(frozen=True)
class StoredClip:
    digest: str
    """The SHA-256 of the clip's content."""
    speech_seconds: float
    lip_seconds: float
    features: EnrollmentFeatures


class Transaction(Protocol):
    """A consistent view of one gallery. Getters raise CorruptDataError on damaged data."""

    def get_revision(self) -> bytes | None:
        """Return a token that changes with every write, or None for a new gallery."""

    def get_settings(self) -> GallerySettings | None:
        """Return None for a new gallery."""

    def put_settings(self, settings: GallerySettings) -> None: ...

    def get_adaptation(self) -> Adaptation: ...

    def put_adaptation(self, adaptation: Adaptation) -> None: ...

    def list_names(self, limit: int | None = None) -> list[str]:
        """Return the people's names in enrollment order."""

    def has_person(self, name: str) -> bool: ...

    def get_person(self, name: str) -> Person: ...

    def remove_person(self, name: str) -> None:
        """Delete a person with their clips, reference and compact templates."""

    def get_enrollment_features(self, name: str) -> dict[str, EnrollmentFeatures]:
        """Return the features of a person's clips by digest, in enrollment order."""

    def add_clip(self, name: str, clip: StoredClip) -> None:
        """Store a clip, creating the person if needed."""

    def get_reference(self, name: str) -> Reference: ...

    def put_reference(
        self, name: str, reference: Reference, compact_templates: Mapping[str, np.ndarray]
    ) -> None:
        """Replace a person's reference, and their compact templates (D,) by expert name."""

    def get_compact_templates(self, expert_name: str) -> tuple[list[str], np.ndarray]:
        """Return the P people who have a compact template, and the templates (P, D)."""


class GalleryRepository(Protocol):
    """Threads and processes may share a gallery. Every method raises GalleryError on a fault."""

    def begin_read(self) -> AbstractContextManager[Transaction]:
        """Open a read transaction. A missing gallery reads as empty, and is not created."""

    def begin_write(self) -> AbstractContextManager[Transaction]:
        """Open an exclusive transaction, which commits unless its block raises."""

    def vacuum_database(self) -> None:
        """Remove every remnant of deleted rows."""
