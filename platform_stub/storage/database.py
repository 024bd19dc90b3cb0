"""The stub's SQLite file, and the way between its rows and dataclasses."""

import dataclasses
import sqlite3
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from connector.model.errors import ConfigError
from connector.support.sqlite import SqliteFile
from platform_stub.errors import StubError
from platform_stub.times import stamp

T = TypeVar("T")
MAX_INTEGER = 2**63 - 1
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


class Database(SqliteFile):
    """A transaction must never span an `await`. Times may be passed as they are."""

    def __init__(self, path: Path) -> None:
        try:
            # NORMAL survives a killed process. A stub isn't worth a disk sync for every upload.
            super().__init__(path, MIGRATIONS, synchronous="NORMAL")
        except ConfigError as error:
            raise StubError(str(error)) from None
        except sqlite3.Error as error:
            raise StubError(f"Can't use {path}: {error}. Restore it, or choose another --data.") from None
        self._connection.row_factory = sqlite3.Row

    def rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.fetch(sql, _storable(values))

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.row(sql, *values)
        return row[0] if row else None

    def change(self, sql: str, *values: object) -> int:
        """Returns how many rows changed."""
        return self.execute(sql, _storable(values)).rowcount

    def insert(self, table: str, **columns: object) -> int:
        """Returns the new row's Id."""
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self.execute(sql, _storable(tuple(columns.values()))).lastrowid or 0

    def update(self, table: str, row_id: int, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.change(f"UPDATE {table} SET {assignments} WHERE id = ?", *columns.values(), row_id)

    def save(self, table: str, row_id: int, **columns: object) -> int:
        """Changes the row, or with an Id of 0 makes it. Returns its Id."""
        if not row_id:
            return self.insert(table, **columns)
        self.update(table, row_id, **columns)
        return row_id


def record(kind: type[T], row: sqlite3.Row, **others: object) -> T:
    """A dataclass whose fields come from the columns of the same names, or else from `others`."""
    values = dict(others)
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name not in others:
            value = row[field.name]
            if field.type is bool:
                value = bool(value)
            elif value and field.type in (datetime, datetime | None):
                value = datetime.fromisoformat(value)
            values[field.name] = value
    return kind(**values)


def _storable(values: tuple[object, ...]) -> list[object]:
    return [stamp(value) if isinstance(value, datetime) else value for value in values]
