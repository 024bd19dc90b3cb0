"""SQLite files."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from connector.model.increments import Since
from connector.results.table import Column, Table
from connector.sources.base import Extraction, PassingFault, SourceError, Unreachable
from connector.sources.sql.address import Address
from connector.sources.sql.dialect import NO_ROWS, Database, converted, in_batches
from connector.sources.sql.statement import Slot, empty_subquery

# mode=ro alone still lets ATTACH and VACUUM INTO write other files.
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_LOOKING = {
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "foreign_key_list",
    "data_version",
    "schema_version",
}
_CANT_WRITE = ("SQLITE_CANTOPEN", "SQLITE_READONLY")
_BOOLEANS = {0: False, 1: True, "f": False, "t": True, "false": False, "true": True}


def _authorize(action: int, subject: str | None, *details: str | None) -> int:
    # Opening a virtual table such as json_each asks to update the schema, but never does.
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
        or (action == sqlite3.SQLITE_PRAGMA and subject in _LOOKING)
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _number(value: Decimal) -> float | int:
    if Decimal(repr(float(value))) == value:
        return float(value)
    if value == int(value) and abs(value) < 2**63:
        return int(value)
    raise SourceError(
        f"SQLite can't hold every digit of {value}. Give fewer, or declare the parameter as text."
    )


def _earliest_spelling(moment: datetime) -> str:
    """Sorts no later than any usual spelling of this time, so comparing text loses no row."""
    if moment.tzinfo:  # the column's offsets may differ from row to row, and none is below -12:00
        moment = moment.astimezone(timezone(timedelta(hours=-12))).replace(tzinfo=None)
    text = moment.isoformat(" ")
    return text.rstrip("0") if moment.microsecond else text.removesuffix(":00").removesuffix(" 00:00")


def _boolean(value: Any) -> Any:
    return _BOOLEANS.get(value, value)


class Sqlite(Database):
    def __init__(self, address: Address, zone: ZoneInfo) -> None:
        self._path, self._zone = Path(address.database), zone
        self._identity = self._file_identity()
        self._unlocked = False
        self._booleans: dict[object, set[int]] = {}
        with self._errors():
            try:
                self._open("mode=ro")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith(_CANT_WRITE) or self._has_side_files():
                    raise
                # A WAL database that nobody has open is whole in its one file, but locking it takes
                # a writable folder. So read it without locks, and check afterwards that it held still.
                self._unlocked = True
                self._open("immutable=1")

    def _open(self, mode: str) -> None:
        self._connection = sqlite3.connect(
            f"{self._path.as_uri()}?{mode}",
            uri=True,
            check_same_thread=False,
            isolation_level=None,
        )
        self._connection.set_authorizer(_authorize)
        self._connection.execute("SELECT count(*) FROM sqlite_master").fetchall()

    def _has_side_files(self) -> bool:
        return any(Path(f"{self._path.resolve()}-{side}").exists() for side in ("wal", "journal"))

    def _require_unchanged(self) -> None:
        if self._unlocked and self._file_identity() != self._identity:
            raise PassingFault(f"{self._path} changed while it was read.")

    def _file_identity(self) -> tuple[int, int]:
        try:
            status = self._path.stat()
        except OSError as error:
            kind = SourceError if isinstance(error, PermissionError) else Unreachable
            raise kind(f"{self._path} can't be opened: {error.strerror}. Check the source's url.") from None
        return status.st_ino, status.st_ctime_ns

    def reusable(self) -> bool:
        return not self._unlocked and self._file_identity() == self._identity

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self._require_unchanged()
            name = getattr(error, "sqlite_errorname", None) or ""
            if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise PassingFault(f"SQLite: {error}.") from None
            if name.startswith(_CANT_WRITE):
                raise SourceError(
                    f"SQLite can't open {self._path}: {error}. The agent's user must be able to read it, "
                    "and its -wal and -shm files if it has any."
                ) from None
            hint = " Sources are read-only." if name == "SQLITE_AUTH" else ""
            raise SourceError(f"SQLite: {error}.{hint}") from None

    def _stored(self, value: Any) -> Any:
        if isinstance(value, Since):
            if isinstance(value.value, datetime):
                return _earliest_spelling(value.value)
            return int(value.value) if value.value == int(value.value) else float(value.value)
        if isinstance(value, datetime):
            return value.astimezone(self._zone).replace(tzinfo=None).isoformat(" ")
        if isinstance(value, date):
            return value.isoformat()
        return _number(value) if isinstance(value, Decimal) else value

    def _execute(self, extraction: Extraction, prefix: str = "") -> sqlite3.Cursor:
        bound = []

        def bind(value: Any, slot: Slot) -> str:
            bound.append(self._stored(value))
            return "?"

        sql = extraction.plan.render(extraction.values, bind, empty_subquery(""))
        return self._connection.execute(prefix + sql, bound)

    def _boolean_columns(self, extraction: Extraction) -> set[int]:
        """Those declared BOOLEAN. Python shows a result's declared types only by way of a view."""
        key = (extraction.plan, *self._connection.execute("PRAGMA schema_version").fetchall())
        if key not in self._booleans:
            sql = extraction.plan.render(extraction.values, lambda value, slot: "NULL", empty_subquery(""))
            columns = []
            self._connection.set_authorizer(None)
            try:
                with suppress(sqlite3.OperationalError):  # running it gives the better message
                    self._connection.execute(f"CREATE TEMP VIEW described AS {sql}")
                    columns = self._connection.execute("PRAGMA temp.table_info(described)").fetchall()
                self._connection.execute("DROP VIEW IF EXISTS temp.described")
            finally:
                self._connection.set_authorizer(_authorize)
            self._booleans[key] = {row[0] for row in columns if row[2].upper() in ("BOOL", "BOOLEAN")}
        return self._booleans[key]

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table]:
        with self._errors():
            booleans = self._boolean_columns(extraction)
            cursor = self._execute(extraction)
            if cursor.description is None:
                raise SourceError(NO_ROWS)
            batches = converted(in_batches(cursor.fetchmany), dict.fromkeys(booleans, _boolean))
            yield Table([Column(column[0]) for column in cursor.description], batches)
            cursor.close()
            self._require_unchanged()

    def check(self, extraction: Extraction) -> None:
        with self._errors():
            self._execute(extraction, "EXPLAIN ").close()

    def tables(self) -> list[str]:
        sql = """SELECT name FROM sqlite_master
                 WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1"""
        with self._errors():
            return [name for (name,) in self._connection.execute(sql)]

    def cancel(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()
