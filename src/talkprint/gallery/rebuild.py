"""Rebuilds a gallery with other models, from its people's recordings."""

import os
from collections.abc import Sequence
from pathlib import Path

from talkprint.core.results import Enrolment, Failure
from talkprint.core.templates import Adaptation
from talkprint.core.text import normalize_name
from talkprint.corpus import Entry
from talkprint.errors import GalleryError
from talkprint.gallery.options import GalleryOptions, build_settings, create_pipeline
from talkprint.gallery.repository import open_repository
from talkprint.gallery.staging import stage_enrollment
from talkprint.gallery.updates import enroll_people
from talkprint.recognition import ReferenceSet


def rebuild_gallery(
    path: str | os.PathLike[str],
    entries: Sequence[Entry],
    options: GalleryOptions | None = None,
    *,
    force: bool = False,
) -> list[Enrolment | Failure]:
    """Enroll the gallery's people again, as in a new gallery, in one transaction.

    The old models are not needed. Entries of people who are not enrolled are ignored, so nobody who
    was removed returns. Raises GalleryError, and changes nothing, if anyone has no usable clip.
    """
    repository, options = open_repository(Path(path)), options or GalleryOptions()
    with repository.begin_read() as transaction:
        names, revision = transaction.list_names(), transaction.get_revision()
    if not (enrolled := set(names)):
        raise GalleryError(f"{path}: nobody is enrolled. Start with `talkprint enroll`.")
    entries = [entry for entry in entries if normalize_name(entry.speaker) in enrolled]
    _raise_if_missing(path, enrolled - {normalize_name(entry.speaker) for entry in entries}, [])
    pipeline, no_references = create_pipeline(options), ReferenceSet.from_references({})
    with (
        stage_enrollment(pipeline, entries, options.workers) as staged,
        repository.begin_write() as transaction,
    ):
        if transaction.get_revision() != revision:
            raise GalleryError(f"{path}: it was changed during the rebuild. Rebuild again.")
        for name in names:
            transaction.remove_person(name)
        transaction.put_settings(build_settings(pipeline))
        transaction.put_adaptation(Adaptation())
        results: list[Enrolment | Failure] = [*staged.failures]
        results += enroll_people(transaction, pipeline, staged, names, no_references, force=force)
        _raise_if_missing(path, enrolled - set(transaction.list_names()), results)
    repository.vacuum_database()
    return results


def _raise_if_missing(
    path: object, names: set[str], results: Sequence[Enrolment | Failure]
) -> None:
    if names:
        errors = [result.error for result in results if isinstance(result, Failure)]
        message = (
            f"{path}: there is no usable recording of {', '.join(sorted(names))}. Add some to "
            "the corpus, or first erase them with `talkprint remove`. Nothing was changed."
        )
        raise GalleryError("\n".join([*errors, message]))
