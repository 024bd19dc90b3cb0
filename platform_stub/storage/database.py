"""The stub's SQLite file: one connection, shared between threads under a lock."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from platform_stub.errors import StubError

MAX_INTEGER = 2**63 - 1


def shipped_migrations() -> list[str]:
    """The scripts in order: the one at position N takes format version N to N + 1."""
    scripts = resources.files(__package__).joinpath("migrations").iterdir()
    return [script.read_text("utf-8") for script in sorted(scripts, key=lambda script: script.name)]


class Database:
    def __init__(self, path: Path, migrations: Sequence[str] | None = None) -> None:
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise StubError(f"Can't open {path}: {error}. Check the folder's permissions.") from None
        self._connection.row_factory = sqlite3.Row
        try:
            self._migrate(path, migrations or shipped_migrations())
        except BaseException:
            self._connection.close()
            raise

    def _migrate(self, path: Path, migrations: Sequence[str]) -> None:
        try:
            version = self.value("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            raise StubError(f"Can't read {path}: {error}. Restore it, or choose another --data.") from None
        if version > len(migrations):
            raise StubError(
                f"{path} has format version {version}, and this release reads up to {len(migrations)}. "
                "Upgrade connector-agent, or choose another --data."
            )
        # NORMAL survives a killed process. A stub isn't worth a disk sync for every upload.
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
        )
        for number, script in enumerate(migrations[version:], start=version + 1):
            self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Transactions nest, and must never span an `await`."""
        with self._lock:
            self._connection.execute("SAVEPOINT step")
            try:
                yield
            except BaseException:
                if self._connection.in_transaction:  # a full disk has rolled it back already
                    self._connection.execute("ROLLBACK TO step")
                raise
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("RELEASE step")

    def rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.row(sql, *values)
        return row[0] if row else None

    def change(self, sql: str, *values: object) -> int:
        """Returns how many rows changed."""
        with self._lock:
            return self._connection.execute(sql, values).rowcount

    def change_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
