"""Loads the pipeline and references that a request needs, and caches them by revision."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from talkprint.errors import GalleryError, NotEnrolledError
from talkprint.gallery.options import (
    GalleryOptions,
    build_settings,
    create_pipeline,
    restore_pipeline,
)
from talkprint.gallery.search_index import load_search_index
from talkprint.recognition import ProbeFeatures, RecognitionPipeline, ReferenceSet
from talkprint.recognition.decision import rank_candidates
from talkprint.recognition.references import MAX_COHORT_SIZE
from talkprint.storage import Transaction

SHORTLIST_SIZE = 236


@dataclass(frozen=True, eq=False)
class GalleryState:
    pipeline: RecognitionPipeline
    fingerprint: bytes
    """Of the system and the background model, on which extracted features depend."""


class GalleryLoader:
    """Every method reads through the caller's transaction, and may be called by any thread."""

    def __init__(self, gallery_name: str, options: GalleryOptions) -> None:
        self._gallery_name, self._options = gallery_name, options
        self._cache: tuple[bytes | None, dict[str, Any]] = None, {}

    def clear_cache(self) -> None:
        self._cache = None, {}

    def get_state(self, transaction: Transaction) -> GalleryState:
        """Return the gallery's pipeline, or the one that the options describe if it is new."""

        def load_state() -> GalleryState:
            if settings := transaction.get_settings():
                pipeline = restore_pipeline(settings, self._options, self._gallery_name)
                pipeline = replace(pipeline, adaptation=transaction.get_adaptation())
            else:
                settings = build_settings(pipeline := create_pipeline(self._options))
            return GalleryState(pipeline, settings.fingerprint)

        return self._get_cached(transaction, "state", load_state)

    def get_pipeline(
        self, transaction: Transaction, extracted: GalleryState
    ) -> RecognitionPipeline:
        """Return the current pipeline, for features that were extracted in an earlier state.

        Extraction runs outside any transaction. Raises GalleryError if a rebuild came between.
        """
        state = self.get_state(transaction)
        if state.fingerprint != extracted.fingerprint:
            raise GalleryError(f"{self._gallery_name}: it was rebuilt during this call. Retry.")
        return state.pipeline

    def get_cohort(self, transaction: Transaction) -> ReferenceSet:
        def load_cohort() -> ReferenceSet:
            return load_references(transaction, transaction.list_names(MAX_COHORT_SIZE))

        return self._get_cached(transaction, "cohort", load_cohort)

    def get_claim_references(self, transaction: Transaction, name: str) -> ReferenceSet:
        """Return the cohort and the claimed person. Raises NotEnrolledError."""
        self.require_person(transaction, name)
        cohort = self.get_cohort(transaction)
        return (
            cohort if name in cohort.names else load_references(transaction, [*cohort.names, name])
        )

    def get_candidates(
        self, transaction: Transaction, probe: ProbeFeatures, top: int
    ) -> tuple[ReferenceSet, int]:
        """Return everyone who could be among the `top` for the probe, and the gallery's size."""
        self.require_people(transaction)
        cohort, pipeline = self.get_cohort(transaction), self.get_state(transaction).pipeline
        names = self._get_cached(transaction, "names", transaction.list_names)
        if len(names) == len(cohort.names):
            return cohort, len(names)
        shortlist_size = max(SHORTLIST_SIZE, 2 * top)
        if len(names) > MAX_COHORT_SIZE + shortlist_size and (
            index := self._get_index(transaction)
        ):
            best = rank_candidates(pipeline.score_features(probe.experts, index))[:shortlist_size]
            shortlist = [*cohort.names, *(names[i] for i in sorted(best))]
            return load_references(transaction, shortlist), len(names)
        return self.get_all_references(transaction), len(names)

    def get_all_references(self, transaction: Transaction) -> ReferenceSet:
        return self._get_cached(
            transaction, "all", lambda: load_references(transaction, transaction.list_names())
        )

    def get_duplicate_index(self, transaction: Transaction) -> ReferenceSet:
        """Return everyone's compact templates, or the cohort if the system has none."""
        return self._get_index(transaction) or self.get_cohort(transaction)

    def require_people(self, transaction: Transaction) -> None:
        """Raise GalleryError if the gallery is empty."""
        if not transaction.list_names(1):
            raise GalleryError(f"{self._gallery_name}: nobody is enrolled. Enroll someone first.")

    def require_person(self, transaction: Transaction, name: str) -> None:
        """Raise NotEnrolledError, with the nearest name, unless `name` is enrolled."""
        if not transaction.has_person(name):
            nearest = difflib.get_close_matches(name, transaction.list_names(), 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else "Enroll them first."
            raise NotEnrolledError(f"{self._gallery_name}: {name!r} is not enrolled. {remedy}")

    def _get_index(self, transaction: Transaction) -> ReferenceSet | None:
        pipeline = self.get_state(transaction).pipeline
        return self._get_cached(
            transaction, "index", lambda: load_search_index(transaction, pipeline)
        )

    def _get_cached[Value](
        self, transaction: Transaction, key: str, load: Callable[[], Value]
    ) -> Value:
        revision, (cached_revision, values) = transaction.get_revision(), self._cache
        if cached_revision != revision:
            values = {}
            self._cache = revision, values
        if key not in values:
            values[key] = load()
        return values[key]


def load_references(transaction: Transaction, names: Iterable[str]) -> ReferenceSet:
    """Return the full references of `names`, in that order and without repeats."""
    references = {name: transaction.get_reference(name) for name in dict.fromkeys(names)}
    return ReferenceSet.from_references(references)
