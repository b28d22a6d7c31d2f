"""Opens a gallery's database, with what a migration needs from the recognition layer."""

from pathlib import Path

from talkprint.core.background import deserialize_background
from talkprint.gallery.options import GalleryOptions, restore_pipeline
from talkprint.gallery.updates import migrate_references
from talkprint.inference.networks import Networks
from talkprint.inference.specs import ModelSpec, find_spec
from talkprint.storage import GalleryRepository, SqliteRepository, Transaction


def open_repository(path: Path) -> GalleryRepository:
    """Return the repository of a gallery file. Its first transaction migrates a format 1 file."""

    def rebuild_references(transaction: Transaction) -> None:
        if settings := transaction.get_settings():
            options = GalleryOptions(models=Networks())  # no network is run
            migrate_references(transaction, restore_pipeline(settings, options, str(path)))

    return SqliteRepository(path, rebuild_references)


def list_required_specs(gallery_path: Path) -> list[ModelSpec]:
    """Return the catalog's networks that a gallery was created with. None if it does not exist."""
    with open_repository(gallery_path).begin_read() as transaction:
        if not (settings := transaction.get_settings()):
            return []
    background = deserialize_background(settings.background_data, str(gallery_path))
    return list(filter(None, map(find_spec, background.network_fingerprints.values())))
