"""The journal's transactions in PostgreSQL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from connector.journal.database import JournalUnavailable, insert_sql
from connector.journal.shared.address import JournalAddress
from connector.journal.shared.connection import Connection

_LONGEST_STATEMENT = 120.0


class Term(Protocol):
    """A host's spell with the lease."""

    epoch: int

    def is_on(self) -> bool: ...

    def lose(self, cause: str) -> None: ...


class PostgresqlDatabase:
    """A `Database`. Each transaction first takes the journal's lock, and checks that its term is the lease's.

    So a host that has lost the lease can change nothing. A command has no term, and only takes its turn.
    """

    def __init__(self, address: JournalAddress, term: Term | None) -> None:
        """If the connection ends, the term is lost. Nothing can be done through this object afterwards."""
        self._term = term
        self._connection = Connection(address, _LONGEST_STATEMENT, lambda: term is None or term.is_on())
        self._fence = {"lock": address.lock, "epoch": term.epoch if term else None}
        self._lock = threading.RLock()
        self._after_commit: list[Callable[[], object]] | None = None  # None outside a transaction
        self._is_given_up = False

    @contextmanager
    def _in_use(self) -> Iterator[Connection]:
        with self._lock:
            if self._is_given_up:
                self._connection.close()
            if not self._connection.is_open:
                raise JournalUnavailable("This host no longer holds the journal's lease.")
            try:
                yield self._connection
            except JournalUnavailable as error:
                if self._term:
                    self._term.lose(str(error))
                raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._in_use() as connection:
            if self._after_commit is not None:
                yield
                return
            actions: list[Callable[[], object]] = []
            self._after_commit = actions
            connection.queue("BEGIN", {})
            connection.queue("SELECT take_turn(:lock, :epoch)", self._fence)
            try:
                yield
            except BaseException:
                if connection.is_open:
                    connection.run("ROLLBACK")
                raise
            finally:
                self._after_commit = None
            connection.run("COMMIT")
        for action in dict.fromkeys(actions):
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        assert self._after_commit is not None
        self._after_commit.append(action)

    def rows(self, sql: str, /, **values: Any) -> Sequence[Any]:
        with self._in_use() as connection:
            return connection.rows(sql, **values)

    def value(self, sql: str, /, **values: Any) -> Any:
        rows = self.rows(sql, **values)
        return rows[0][0] if rows else None

    def change(self, sql: str, /, **values: Any) -> None:
        with self.transaction():
            self._connection.queue(sql, values)

    def count_changes(self, sql: str, /, **values: Any) -> int:
        with self.transaction():
            return self._connection.run(sql, **values).command_tuples or 0

    def insert(self, table: str, /, **values: Any) -> int:
        with self.transaction():
            return int(self.value(f"{insert_sql(table, *values)} RETURNING number", **values))

    def close(self) -> None:
        """It doesn't wait for a thread that hangs on a cut link. That one ends when it sees the term over."""
        self._is_given_up = True
        if self._lock.acquire(timeout=1):
            self._connection.close()
            self._lock.release()

    close_for_exit = close
