"""Gallery persistence: a repository interface, its SQLite implementation, and the blob encoding."""

from talkprint.storage.repository import GalleryRepository, GallerySettings, StoredClip, Transaction
from talkprint.storage.sqlite import SqliteRepository

__all__ = ["GalleryRepository", "GallerySettings", "SqliteRepository", "StoredClip", "Transaction"]
