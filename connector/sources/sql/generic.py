"""Every other database, through SQLAlchemy Core."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlalchemy import exc

from connector.model.increments import Since
from connector.results.table import BATCH_ROWS, Batch, Column, Table
from connector.sources.base import Extraction, PassingFault, SourceError, Unreachable
from connector.sources.sql.address import Address
from connector.sources.sql.dialect import LOGIN_HINT, NO_ROWS, REACH_HINT, Database, in_batches
from connector.sources.sql.postgresql_rules import EMPTY_LIST, PINNED_SETTINGS
from connector.sources.sql.statement import Slot, empty_subquery

# Drivers share no error codes. A doubtful failure counts as a refusal, so no login is tried twice.
_CANT_CONNECT = re.compile(
    r"refused|timed? ?out|unreachable|can(no|')?t (create a )?connect|unable to connect"
    r"|name or service|starting up|08001|HYT00|ORA-12(170|514|541)|DPY-6005",
    re.IGNORECASE,
)
_REFUSED_LOGIN = re.compile(r"password|login failed|denied|28000|ORA-01017", re.IGNORECASE)
_PASSING = re.compile(r"deadlock|40001|ORA-00060", re.IGNORECASE)
_SET_UP = {
    "postgresql": (
        "SET TRANSACTION READ ONLY",
        *(
            f"SET LOCAL {name} = '{value}'"
            for name, value in (PINNED_SETTINGS | {"TimeZone": "{zone}"}).items()
        ),
    ),
    "oracle": ("ALTER SESSION SET TIME_ZONE = '{zone}'", "SET TRANSACTION READ ONLY"),
    "mysql": ("SET SESSION TRANSACTION READ ONLY",),
}
_EMPTY_LISTS = {"postgresql": EMPTY_LIST, "oracle": empty_subquery("SELECT NULL FROM DUAL WHERE 1 = 0")}
_TYPES = {
    "text": sa.String,
    "integer": sa.BigInteger,
    "decimal": sa.Numeric,
    "boolean": sa.Boolean,
    "date": sa.Date,
}


class Generic(Database):
    def __init__(self, address: Address, zone: ZoneInfo) -> None:
        self._zone, self._name = zone, address.engine
        try:
            url = sa.make_url(address.url).set(username=address.username, password=address.password)
            engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError as error:
            raise SourceError(
                f"the driver for this url is missing. Install it: pip install {error.name}"
            ) from None
        except (exc.ArgumentError, ValueError):
            raise SourceError(
                f"url: SQLAlchemy can't read it, or has no dialect for {address.engine}."
            ) from None
        if address.engine == "oracle":
            engine.dialect.loaded_dbapi.defaults.fetch_decimals = True  # or NUMBER would come as a float
        try:
            self._connection = engine.connect()
        except exc.DBAPIError as error:
            if _CANT_CONNECT.search(str(error.orig)) and not _REFUSED_LOGIN.search(str(error.orig)):
                raise Unreachable(f"{self._name} can't be reached: {error.orig}. {REACH_HINT}") from None
            raise SourceError(f"{self._name} refused us: {error.orig}. {LOGIN_HINT}") from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except exc.StatementError as error:
            passing = getattr(error, "connection_invalidated", False) or _PASSING.search(str(error.orig))
            raise (PassingFault if passing else SourceError)(f"{self._name}: {error.orig}") from None

    def _statement(self, extraction: Extraction) -> sa.TextClause:
        bound: list[sa.BindParameter[Any]] = []

        def bind(value: Any, slot: Slot) -> str:
            kind = _TYPES.get(slot.kind, sa.DateTime)() if value is None else None
            value = value.value if isinstance(value, Since) else value
            if isinstance(value, datetime) and value.tzinfo:
                value = value.astimezone(self._zone)
            bound.append(sa.bindparam(f"p{len(bound)}", value, type_=kind))
            return f"(:{bound[-1].key})"

        empty = _EMPTY_LISTS.get(self._name) or empty_subquery("SELECT NULL WHERE 1 = 0")
        # text() would find its own parameters, inside strings and comments too.
        sql = extraction.plan.render(extraction.values, bind, empty, lambda text: text.replace(":", "\\:"))
        return sa.text(sql).bindparams(*bound)

    def _in_zone(self, batch: Batch) -> Batch:
        return [
            [
                value.astimezone(self._zone) if isinstance(value, datetime) and value.tzinfo else value
                for value in row
            ]
            for row in batch
        ]

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table]:
        with self._errors():
            for command in _SET_UP.get(self._name, ()):
                self._connection.exec_driver_sql(command.format(zone=self._zone.key))
            streaming = {"stream_results": True, "max_row_buffer": BATCH_ROWS}
            result = self._connection.execute(self._statement(extraction), execution_options=streaming)
            if not result.returns_rows:
                raise SourceError(NO_ROWS)
            columns = [Column(name) for name in result.keys()]  # noqa: SIM118
            yield Table(columns, map(self._in_zone, in_batches(result.fetchmany)))
            self._connection.rollback()

    def check(self, extraction: Extraction) -> None:
        """No way to check without running works across these engines, so only the binding is tried."""
        self._statement(extraction).compile(dialect=self._connection.dialect)

    def tables(self) -> list[str]:
        with self._errors():
            inspector = sa.inspect(self._connection)
            return sorted(inspector.get_table_names() + inspector.get_view_names())

    def cancel(self) -> None:
        """Where the driver has no cancel, the worker is killed, which drops the connection."""
        if cancel := getattr(self._connection.connection.driver_connection, "cancel", None):
            cancel()

    def close(self) -> None:
        with suppress(exc.SQLAlchemyError):
            self._connection.invalidate()
