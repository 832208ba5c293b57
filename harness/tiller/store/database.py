"""A SQLite database that the window and several terminals share."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import StoreError
from tiller.store.migrations import STEPS

if TYPE_CHECKING:
    import sqlite_utils

BUSY_SECONDS = 15


class Database:
    """One connection, for one thread."""

    def __init__(self, name: str, migrations: Sequence[str], *, in_memory: bool = False) -> None:
        self._path = ":memory:" if in_memory else data_folder() / f"{name}.db"
        # Checking every page would slow each start, so damage that was met once is remembered.
        self._damage_note = None if in_memory else Path(f"{self._path}-damaged")
        self._is_damaged = self._is_writing = False
        with self._explain_errors():
            if not in_memory:
                os.close(os.open(self._path, os.O_CREAT | os.O_RDONLY, 0o600))
            self._connection = sqlite3.connect(
                self._path, timeout=BUSY_SECONDS, isolation_level=None
            )
            self._connection.row_factory = sqlite3.Row
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if version > len(migrations):
                raise StoreError(f"{self._path} was written by a newer Tiller. Upgrade to open it.")
            is_old = version < len(migrations)
            is_suspect = self._damage_note and self._damage_note.exists()
            if (is_old or is_suspect) and (damage := self.check()) and is_old:
                raise StoreError(damage)
            if is_old:
                self._migrate(name, migrations)
            # With WAL this saves a sync per commit, and a killed process still loses nothing.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA foreign_keys = ON")
            self._connection.execute("PRAGMA secure_delete = ON")

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[sqlite3.Row]:
        with self._explain_errors():
            yield from self._connection.execute(sql, parameters)

    def row(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Row | None:
        with self._explain_errors():
            row: sqlite3.Row | None = self._connection.execute(sql, parameters).fetchone()
            return row

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        with self._explain_errors():
            self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Within another, it is part of that one."""
        if self._is_writing:
            yield self._connection
            return
        with self._explain_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            self._is_writing = True
            try:
                yield self._connection
            finally:
                self._is_writing = False

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A read transaction: it sees no later writes, and blocks no writer."""
        with self._explain_errors(), self._connection:
            self._connection.execute("BEGIN")
            yield self._connection

    @contextmanager
    def utils(self) -> Iterator["sqlite_utils.Database"]:
        """This connection through sqlite-utils. Not for listings: its import takes 0.1 s."""
        with self._explain_errors():
            yield self._utils

    @cached_property
    def _utils(self) -> "sqlite_utils.Database":
        import sqlite_utils

        return sqlite_utils.Database(
            self._connection, execute_plugins=False, recursive_triggers=False
        )

    def version(self) -> tuple[int, int]:
        """A value that changes with every write, by this process or another."""
        (others,) = next(self.rows("PRAGMA data_version"))
        return others, self._connection.total_changes

    def check(self) -> str | None:
        """Check every page and describe any damage. A damaged database becomes read-only."""
        try:
            if [verdict for (verdict,) in self.rows("PRAGMA quick_check(1)")] != ["ok"]:
                self._stop_writing()
        except StoreError:
            if not self._is_damaged:
                raise
        if self._is_damaged:
            return self._damaged()
        if self._damage_note:
            self._damage_note.unlink(missing_ok=True)
        return None

    def close(self) -> None:
        self._connection.close()

    def _migrate(self, name: str, scripts: Sequence[str]) -> None:
        import sqlite_utils

        migrations = sqlite_utils.Migrations(name)
        for number, script in enumerate(scripts, 1):

            @migrations(name=f"version_{number}")
            def apply(
                db: sqlite_utils.Database, script: str = script, number: int = number
            ) -> None:
                db.executescript(f"{script}\nPRAGMA user_version = {number};")
                for step in STEPS.get((name, number), []):
                    step(db)

        with locked(data_folder("locks") / "migration"):
            database = self._utils
            if (tables := database.table_names()) and migrations.migrations_table not in tables:
                raise StoreError(f"{self._path} is another program's database. Move it away.")
            self._connection.execute("PRAGMA journal_mode = WAL")
            migrations.apply(database)
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # overwrites old text

    def _stop_writing(self) -> None:
        self._is_damaged = True
        with suppress(OSError, sqlite3.DatabaseError):
            self._connection.execute("PRAGMA query_only = ON")
            if self._damage_note:
                self._damage_note.touch(0o600)

    def _damaged(self) -> str:
        return (
            f"{self._path} is damaged, and is left as it is. Restore it from a backup, or start "
            "afresh. Either way, first move it away together with any -wal file beside it."
        )

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot use {self._path}: {error.strerror}.") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._stop_writing()
            if self._is_damaged:
                raise StoreError(self._damaged()) from error
            cure = _CURES.get(code, "")
            raise StoreError(f"Cannot use {self._path}: {error}. {cure}".strip()) from error


_UNWRITABLE = "Make the data folder writable, or set TILLER_HOME to another."
_CURES = {
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_IOERR: "The disk may be full: free some space and try again.",
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE,
    sqlite3.SQLITE_BUSY: "Another program keeps it locked: close that and try again.",
}


T = TypeVar("T")


class KeyValues:
    """Small JSON values by key, such as the models that an agent offers."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str, kind: type[T]) -> T | None:
        row = self._database.row("SELECT value FROM memos WHERE key = ?", [key])
        return msgspec.json.decode(row["value"], type=kind) if row else None

    def under(self, prefix: str, kind: type[T]) -> list[T]:
        """The values whose keys start so, in the order of their keys."""
        sql = "SELECT value FROM memos WHERE key >= ?1 AND key < ?1 || char(1114111) ORDER BY key"
        rows = self._database.rows(sql, [prefix])
        return [msgspec.json.decode(row["value"], type=kind) for row in rows]

    def put(self, key: str, value: object) -> None:
        sql = "INSERT OR REPLACE INTO memos VALUES (?, ?)"
        self._database.execute(sql, [key, msgspec.json.encode(value).decode()])

    def remove(self, key: str) -> None:
        self._database.execute("DELETE FROM memos WHERE key = ?", [key])
