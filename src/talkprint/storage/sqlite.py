"""A gallery in one SQLite file."""

import logging
import os
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from talkprint.core.background import check_format_version
from talkprint.core.results import Person
from talkprint.core.templates import Adaptation, EnrollmentFeatures, Reference
from talkprint.core.tensors import CorruptDataError
from talkprint.errors import GalleryError
from talkprint.storage import encoding
from talkprint.storage.format1 import migrate_format_1
from talkprint.storage.repository import GallerySettings, StoredClip, Transaction

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"TkPr")
LOCK_TIMEOUT_SECONDS = 120

_SCHEMA = (
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE models (person INTEGER PRIMARY KEY REFERENCES people ON DELETE CASCADE, "
    "reference BLOB NOT NULL)",
    "CREATE TABLE sketches (person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE, "
    "expert TEXT NOT NULL, vector BLOB NOT NULL, UNIQUE (person, expert))",
    "CREATE TABLE clips (id INTEGER PRIMARY KEY, "
    "person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE, digest TEXT NOT NULL, "
    "speech_seconds REAL NOT NULL, lip_seconds REAL NOT NULL, features BLOB NOT NULL, "
    "UNIQUE (person, digest))",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_PERSON_ID = "(SELECT id FROM people WHERE name = ?)"
_FILE_SYSTEM_ERRORS = tuple(
    f"SQLITE_{code}" for code in ("FULL", "IOERR", "CANTOPEN", "READONLY", "PERM")
)


class SqliteTransaction:
    """Implements `Transaction`, which documents the methods."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def get_revision(self) -> bytes | None:
        return self._get_value("revision")

    def update_revision(self) -> None:
        self._put_value("revision", uuid.uuid4().bytes)

    def get_settings(self) -> GallerySettings | None:
        fingerprint = self._get_value("fingerprint")
        if fingerprint is None and not self.list_names(1):
            return None
        system_name = (self._get_value("system") or b"").decode(errors="replace")
        settings = GallerySettings(system_name, self._get_value("background") or b"")
        if settings.fingerprint != fingerprint:
            raise CorruptDataError("its settings do not match its fingerprint")
        return settings

    def put_settings(self, settings: GallerySettings) -> None:
        self._put_value("system", settings.system_name.encode())
        self._put_value("background", settings.background_data)
        self._put_value("fingerprint", settings.fingerprint)

    def get_adaptation(self) -> Adaptation:
        data = self._get_value("adaptation")
        return Adaptation() if data is None else encoding.decode_adaptation(data)

    def put_adaptation(self, adaptation: Adaptation) -> None:
        self._put_value("adaptation", encoding.encode_adaptation(adaptation))

    def list_names(self, limit: int | None = None) -> list[str]:
        query = "SELECT name FROM people ORDER BY id LIMIT coalesce(?, -1)"
        return [name for (name,) in self._execute(query, [limit])]

    def has_person(self, name: str) -> bool:
        return self._execute(f"SELECT {_PERSON_ID}", [name]).fetchone()[0] is not None

    def get_person(self, name: str) -> Person:
        totals = "count(*), total(speech_seconds), total(lip_seconds)"
        query = f"SELECT {totals} FROM clips WHERE person = {_PERSON_ID}"
        return Person(name, *self._execute(query, [name]).fetchone())

    def remove_person(self, name: str) -> None:
        self._execute("DELETE FROM people WHERE name = ?", [name])

    def get_enrollment_features(self, name: str) -> dict[str, EnrollmentFeatures]:
        columns = "digest, CAST(features AS BLOB)"
        query = f"SELECT {columns} FROM clips WHERE person = {_PERSON_ID} ORDER BY id"
        rows = self._execute(query, [name])
        return {digest: encoding.decode_enrollment_features(blob) for digest, blob in rows}

    def add_clip(self, name: str, clip: StoredClip) -> None:
        blob = encoding.encode_enrollment_features(clip.features)
        self._execute("INSERT OR IGNORE INTO people (name) VALUES (?)", [name])
        self._execute(
            f"INSERT INTO clips VALUES (NULL, {_PERSON_ID}, ?, ?, ?, ?)",
            [name, clip.digest, clip.speech_seconds, clip.lip_seconds, blob],
        )

    def get_reference(self, name: str) -> Reference:
        query = f"SELECT CAST(reference AS BLOB) FROM models WHERE person = {_PERSON_ID}"
        row = self._execute(query, [name]).fetchone()
        return encoding.decode_reference(row[0] if row else b"", name)

    def put_reference(
        self, name: str, reference: Reference, compact_templates: Mapping[str, np.ndarray]
    ) -> None:
        blob = encoding.encode_reference(reference, name)
        self._execute(f"REPLACE INTO models VALUES ({_PERSON_ID}, ?)", [name, blob])
        self._execute(f"DELETE FROM sketches WHERE person = {_PERSON_ID}", [name])
        for expert_name, template in compact_templates.items():
            row = [name, expert_name, encoding.encode_compact_template(template)]
            self._execute(f"INSERT INTO sketches VALUES ({_PERSON_ID}, ?, ?)", row)

    def get_compact_templates(self, expert_name: str) -> tuple[list[str], np.ndarray]:
        query = "SELECT name, CAST(vector AS BLOB) FROM sketches JOIN people ON id = person"
        blobs = dict(self._execute(f"{query} WHERE expert = ?", [expert_name]).fetchall())
        return list(blobs), encoding.decode_compact_templates(list(blobs.values()))

    def _get_value(self, key: str) -> bytes | None:
        row = self._execute("SELECT value FROM settings WHERE key = ?", [key]).fetchone()
        if row and not isinstance(row[0], bytes):
            raise CorruptDataError(f"setting {key!r} is not a blob")
        return row[0] if row else None

    def _put_value(self, key: str, value: bytes) -> None:
        self._execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [key, value])


@dataclass(frozen=True)
class SqliteRepository:
    """Implements `GalleryRepository`, with one connection for each transaction.

    The first transaction on a file of an older format migrates it. A read-only file is left
    unchanged, and each read migrates a copy in memory.
    """

    path: Path
    rebuild_references: Callable[[Transaction], None]
    """Creates every reference from the stored clips, inside the transaction of a migration."""

    @contextmanager
    def begin_read(self) -> Iterator[Transaction]:
        with self._translate_errors(), self._connect_for_reading() as connection:
            yield SqliteTransaction(connection)

    @contextmanager
    def begin_write(self) -> Iterator[Transaction]:
        with self._translate_errors():
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
            with self._open_connection() as connection:
                connection.execute("BEGIN IMMEDIATE")
                if self._get_format_version(connection) is None:
                    self.path.chmod(0o600)
                self._upgrade_schema(connection)
                transaction = SqliteTransaction(connection)
                yield transaction
                transaction.update_revision()
                connection.execute("COMMIT")

    def vacuum_database(self) -> None:
        # secure_delete is not enough: SQLite leaves stale copies of rows inside live pages.
        with self._translate_errors(), self._open_connection() as connection:
            connection.execute("VACUUM")

    @contextmanager
    def _connect_for_reading(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            with self._copy_to_memory(None) as copy:
                yield copy
            return
        with self._open_connection() as connection:
            connection.execute("BEGIN")
            version = self._get_format_version(connection)
            if version is None or (version < FORMAT_VERSION and not self._is_writable()):
                with self._copy_to_memory(connection if version else None) as copy:
                    yield copy
                return
            if version < FORMAT_VERSION:
                connection.execute("ROLLBACK")
                with self.begin_write():
                    logger.info("Migrating %s from format %d", self.path, version)
                connection.execute("BEGIN")
            yield connection

    @contextmanager
    def _copy_to_memory(self, source: sqlite3.Connection | None) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(":memory:")) as copy:
            if source:
                source.backup(copy)
            self._upgrade_schema(copy)
            yield copy

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        with closing(
            sqlite3.connect(uri, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, uri=True)
        ) as connection:
            for pragma in ("foreign_keys = ON", "secure_delete = ON", "trusted_schema = OFF"):
                connection.execute(f"PRAGMA {pragma}")
            yield connection

    def _is_writable(self) -> bool:
        """SQLite also needs the directory, for its journal."""
        return all(os.access(path, os.W_OK) for path in (self.path, self.path.absolute().parent))

    def _upgrade_schema(self, connection: sqlite3.Connection) -> None:
        version = self._get_format_version(connection)
        if version is None:
            for statement in _SCHEMA:
                connection.execute(statement)
        elif version == 1:
            migrate_format_1(connection)
            self.rebuild_references(SqliteTransaction(connection))
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _get_format_version(self, connection: sqlite3.Connection) -> int | None:
        """Return None for an empty database."""
        application_id, version, schema_version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if not schema_version:
            return None
        if application_id != APPLICATION_ID:
            raise GalleryError(f"{self.path}: it is another program's database. Name another file.")
        check_format_version(version, FORMAT_VERSION, str(self.path), GalleryError)
        return version

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, CorruptDataError, OSError) as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith("SQLITE_BUSY"):
                message = (
                    f"another process has locked it for over {LOCK_TIMEOUT_SECONDS} s. "
                    "Retry when that process has finished."
                )
            elif isinstance(error, OSError) or code.startswith(_FILE_SYSTEM_ERRORS):
                cause = getattr(error, "strerror", None) or error
                message = f"{cause}. Check the directory, its permissions and its free space."
            else:
                message = (
                    f"it is damaged, or not a gallery ({error}). "
                    "Restore a backup, or name another file."
                )
            raise GalleryError(f"{self.path}: {message}") from error
