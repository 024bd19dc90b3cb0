"""An SQLite file that threads share, with transactions and numbered migrations."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from connector.model.errors import ConfigError


class SqliteFile:
    """One connection behind a lock. Subclasses turn SQLite's errors into their own with `explain`.

    `migrations` are SQL scripts. The file's format version is how many of them it has had.
    """

    def __init__(self, path: Path, migrations: Sequence[Path], synchronous: str) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._after_commit: list[Callable[[], object]] = []
        try:
            self._connection = sqlite3.connect(
                path, timeout=10, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self.explain(error) from None
        self.execute("PRAGMA journal_mode = WAL")
        self.execute(f"PRAGMA synchronous = {synchronous}")
        self.execute("PRAGMA temp_store = MEMORY")
        self._migrate(migrations)
        # Only now, since a migration that rebuilds a table must not set off cascades.
        self.execute("PRAGMA foreign_keys = ON")

    def explain(self, error: sqlite3.Error) -> Exception:
        return error

    def _version(self) -> int:
        return int(self.fetch("PRAGMA user_version")[0][0])

    def _migrate(self, migrations: Sequence[Path]) -> None:
        version = self._version()
        if version > len(migrations):
            raise ConfigError(
                f"{self.path} has format {version}, and this release knows up to {len(migrations)}. "
                "Install the newer release again."
            )
        for number, script in enumerate(migrations[version:], start=version + 1):
            try:
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script.read_text()}\nPRAGMA user_version = {number}; COMMIT"
                )
            except sqlite3.Error as error:
                self._connection.rollback()
                if self._version() < number:  # otherwise another process was just ahead of us
                    raise self.explain(error) from None

    def execute(self, sql: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> sqlite3.Cursor:
        """For a statement that gives no rows."""
        with self._lock:
            try:
                return self._connection.execute(sql, values)
            except sqlite3.Error as error:
                raise self.explain(error) from None

    def fetch(self, sql: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self.explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One inside another joins it."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            actions: list[Callable[[], object]] = []
            self._after_commit = actions
            self.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.execute("ROLLBACK")
        for action in dict.fromkeys(actions):
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Has the open transaction call `action`, once, after it has committed and let go of the lock."""
        self._after_commit.append(action)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
