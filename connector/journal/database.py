"""The journal's SQLite file: transactions, migrations, and what follows a commit."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from connector.model.errors import ConfigError, ConnectorError
from connector.model.times import Clock
from connector.results.spool import Spool

_MIGRATIONS = Path(__file__).with_name("migrations")
FORMAT_VERSION = len(list(_MIGRATIONS.glob("*.sql")))
# Jobs that have started and have no result yet. Spelled as in the index `jobs_started`, so that it is used.
STARTED = "position IS NOT NULL AND state <> 'done' AND state <> 'delivering'"


class JournalUnavailable(ConnectorError):
    """Nothing was saved. The same transition can be tried again."""


@dataclass
class Bells:
    """Rung after a commit that gives a stage something to do."""

    jobs: Callable[[], None] = lambda: None
    delivered: Callable[[], None] = lambda: None
    files: Callable[[], None] = lambda: None
    statuses: Callable[[], None] = lambda: None


class Database:
    """One connection that all threads share. A transaction inside another joins it."""

    def __init__(self, path: Path, spool: Spool, clock: Clock) -> None:
        self.clock, self.bells = clock, Bells()
        self._path, self._spool = path, spool
        self._lock = threading.RLock()
        self._to_ring: set[Callable[[], None]] = set()
        self._to_release: list[str | None] = []
        try:
            self._connection = sqlite3.connect(
                path, timeout=10, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._explained(error) from None
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "temp_store = MEMORY",
        ):
            self.rows(f"PRAGMA {pragma}")
        self._migrate()

    def _migrate(self) -> None:
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise ConfigError(
                f"{self._path} has format {version}, and this release knows up to {FORMAT_VERSION}. "
                "Install the newer release again."
            )
        for number in range(version + 1, FORMAT_VERSION + 1):
            script = (_MIGRATIONS / f"{number}.sql").read_text()
            try:
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT"
                )
            except sqlite3.Error as error:
                self._connection.rollback()
                if self.value("PRAGMA user_version") < number:  # else another process was just ahead of us
                    raise self._explained(error) from None

    def _explained(self, error: sqlite3.Error) -> Exception:
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            hint = "Check the disk's free space, and that this user may write there."
        elif type(error) is sqlite3.DatabaseError:
            hint = "Stop the agent and move the state folder aside. Open requests are then fetched again."
        else:
            return error  # our own mistake, which no retry would mend
        return JournalUnavailable(f"The journal {self._path} can't be used: {error}. {hint}")

    def rows(self, sql: str, *values: Any) -> Sequence[Any]:
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._explained(error) from None

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self._to_ring, self._to_release = set(), []
            to_ring, to_release = self._to_ring, self._to_release
            self.rows("BEGIN IMMEDIATE")
            try:
                yield
                self.rows("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.rows("ROLLBACK")
        for ring in to_ring:
            ring()
        self._spool.remove(to_release)

    def ring(self, *bells: Callable[[], None]) -> None:
        self._to_ring.update(bells)

    def release(self, rows: Iterable[Sequence[Any]]) -> None:
        """Removes spool files, named in the first column, once the journal no longer names them."""
        self._to_release += [row[0] for row in rows]

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def close_for_exit(self) -> None:
        """Keeps the lock, so that a thread still on the network waits rather than fails."""
        self._lock.acquire()
        self._connection.close()
