"""The journal's SQLite file."""

import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from connector.journal.database import JournalUnavailable, insert_sql, migrations_in
from connector.support.sqlite import SqliteFile

MIGRATIONS = migrations_in(Path(__file__).with_name("migrations"))
FORMAT_VERSION = len(MIGRATIONS)

_LIST_PARAMETER = re.compile(r"\bIN :(\w+)")


@cache
def _with_json_lists(sql: str) -> tuple[str, list[str]]:
    """SQLite has no arrays, so a list goes in as JSON. Also returns which parameters are lists."""
    rewritten = _LIST_PARAMETER.sub(r"IN (SELECT value FROM json_each(:\1))", sql)
    return rewritten, list(set(_LIST_PARAMETER.findall(sql)))


def _statement(sql: str, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    sql, lists = _with_json_lists(sql)
    for name in lists:
        values[name] = json.dumps(list(values[name]))
    return sql, values


def needs_upgrade(path: Path) -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
        return bool(0 < connection.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION)
    return False  # opening it as a journal gives the cause


class SqliteDatabase(SqliteFile):
    """A `Database` in which every commit is synced."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, MIGRATIONS, synchronous="FULL")

    def explain(self, error: sqlite3.Error) -> Exception:
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            hint = "Check the disk's free space, and that this user may write there."
        elif type(error) is sqlite3.DatabaseError:
            hint = "Stop the agent and move the state folder aside. Open requests are then fetched again."
        else:
            return error  # our own mistake, which no retry would mend
        return JournalUnavailable(f"The journal {self.path} can't be used: {error}. {hint}")

    def rows(self, sql: str, /, **values: Any) -> Sequence[Any]:
        return self.fetch(*_statement(sql, values))

    def value(self, sql: str, /, **values: Any) -> Any:
        rows = self.fetch(*_statement(sql, values))
        return rows[0][0] if rows else None

    def change(self, sql: str, /, **values: Any) -> None:
        self.execute(*_statement(sql, values))

    def count_changes(self, sql: str, /, **values: Any) -> int:
        return self.execute(*_statement(sql, values)).rowcount

    def insert(self, table: str, /, **values: Any) -> int:
        number = self.execute(insert_sql(table, *values), values).lastrowid
        assert number is not None
        return number

    def close_for_exit(self) -> None:
        self._lock.acquire()
        self._connection.close()
