"""PostgreSQL, through COPY, so that the server spells every value itself."""

import re
import select
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import psycopg
from psycopg import pq
from psycopg.errors import error_from_result
from psycopg.sql import Literal

from connector.model.increments import Since
from connector.model.parameters import as_text
from connector.results.table import BATCH_BYTES, Column, CsvStream, Kind, Table
from connector.sources.base import CONNECT_SECONDS, Extraction, PassingFault, SourceError, Unreachable
from connector.sources.sql.address import Address
from connector.sources.sql.dialect import LOGIN_HINT, NO_ROWS, REACH_HINT, Database, in_batches
from connector.sources.sql.postgresql_rules import EMPTY_LIST, PINNED_SETTINGS
from connector.sources.sql.statement import Slot

_KINDS = {
    psycopg.postgres.types[name].oid: kind
    for kind, names in {
        Kind.BOOLEAN: "bool", Kind.BYTES: "bytea", Kind.INTEGER: "int2 int4 int8", Kind.JSON: "json jsonb",
        Kind.FLOAT: "float4 float8", Kind.DECIMAL: "numeric", Kind.DATE: "date", Kind.TIME: "time",
        Kind.TIMESTAMP: "timestamp", Kind.TIMESTAMPTZ: "timestamptz",
    }.items()
    for name in names.split()
}  # fmt: skip
# Text has no cast, so that it can be compared with a uuid or an enum.
_CASTS = {"decimal": "::numeric", "date": "::date", "timestamp": "::timestamptz", "boolean": "::boolean"}
_CONNECT_DEFAULTS = {
    "connect_timeout": CONNECT_SECONDS,
    "application_name": "connector-agent",
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 6,
    "tcp_user_timeout": 90_000,
}
_NOT_READY = re.compile(
    r"too many|connection slots|starting up|shutting down|recovery|accepting connections"
    r"|closed the connection|max_client_conn|timeout"
)
_REFUSED = re.compile(r"FATAL|password|certificate|invalid|does not support SSL")
_PASSING_STATES = ("08", "40", "55P03", "57P01", "57P02", "57P03")
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def _connection_options(address: Address) -> dict[str, Any]:
    options: dict[str, Any] = dict(address.options)
    if options.pop("ssl", "false").lower() == "true":  # JDBC's names
        options.setdefault("sslmode", "verify-full")
    if schema := options.pop("currentSchema", None):
        options["options"] = f"{options.get('options', '')} -c search_path={schema}"
    given = {
        "host": address.host,
        "port": address.port,
        "dbname": address.database,
        "user": address.username,
        "password": address.password,
    }
    return _CONNECT_DEFAULTS | {key: value for key, value in given.items() if value} | options


def _unescape(field: str) -> str | None:
    if field == "\\N":
        return None
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field)


class Postgresql(Database):
    def __init__(self, address: Address, zone: ZoneInfo) -> None:
        try:
            self._connection = psycopg.connect(
                **_connection_options(address),
                client_encoding="UTF8",
                autocommit=True,
                prepare_threshold=None,
            )
        except psycopg.Error as error:
            message = " ".join(str(error).partition("\n")[0].split()).removeprefix("connection failed: ")
            reached_login = error.pgconn is not None and error.pgconn.used_password
            without_names = re.sub(r'"[^"]*"', "", message)
            if (reached_login or _REFUSED.search(without_names)) and not _NOT_READY.search(without_names):
                raise SourceError(f"PostgreSQL refused us: {message}. {LOGIN_HINT}") from None
            raise Unreachable(f"PostgreSQL can't be reached: {message}. {REACH_HINT}") from None
        self._pq = self._connection.pgconn
        self._readable = select.poll()
        self._readable.register(self._pq.socket, select.POLLIN)
        self._settings = PINNED_SETTINGS | {"TimeZone": zone.key}
        # Ends the query if this process is killed. Servers before 14, and those on Windows, lack it.
        if (
            self._pq.exec_(b"BEGIN; SET LOCAL client_connection_check_interval = 1000").status
            == pq.ExecStatus.COMMAND_OK
        ):
            self._settings["client_connection_check_interval"] = "1000"
        self._pq.exec_(b"ROLLBACK")

    def reusable(self) -> bool:
        return self._pq.exec_(b"").status == pq.ExecStatus.EMPTY_QUERY

    @contextmanager
    def _transaction(self, timeout: float) -> Iterator[None]:
        """Everything is SET LOCAL and nothing is prepared by name, so that pgbouncer works."""
        backstop = min(int(timeout + 10) * 1000, 2**31 - 1)
        settings = self._settings | {"statement_timeout": str(backstop)}
        begin = "BEGIN READ ONLY;" + "".join(
            [f"SET LOCAL {name} = '{value}';" for name, value in settings.items()]
        )
        try:
            self._checked(self._pq.exec_(begin.encode()))
            yield
            self._pq.exec_(b"ROLLBACK")
        except psycopg.Error as error:
            message = error.diag.message_primary or str(error).partition("\n")[0]
            hint = error.diag.message_hint or ""
            passing = error.sqlstate.startswith(_PASSING_STATES) if error.sqlstate else self._lost(error)
            raise (PassingFault if passing else SourceError)(
                f"PostgreSQL: {message}. {hint}".strip()
            ) from None

    def _lost(self, error: psycopg.Error) -> bool:
        return isinstance(error, psycopg.OperationalError) or self._pq.status == pq.ConnStatus.BAD

    def _checked(self, result: pq.abc.PGresult | None) -> pq.abc.PGresult:
        if result is None:
            raise psycopg.OperationalError("the connection was lost")
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result

    def _literal(self, value: Any, slot: Slot) -> str:
        """COPY takes no parameters, so each value is quoted by libpq and bracketed."""
        if isinstance(value, Since):
            return f"({Literal(as_text(value.value)).as_string(self._connection)})"
        plain = as_text(value) if isinstance(value, date | datetime | Decimal) else value
        cast = "::integer" if value is None and slot.kind == "integer" else _CASTS.get(slot.kind, "")
        return f"({Literal(plain).as_string(self._connection)}{cast})"

    def _sql(self, extraction: Extraction) -> bytes:
        sql: str = extraction.plan.render(extraction.values, self._literal, EMPTY_LIST)
        return sql.encode()

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table | CsvStream]:
        with self._transaction(extraction.timeout):
            sql = self._sql(extraction)
            if extraction.csv_will_do:
                stream = CsvStream()
                stream.chunks = self._copy(b"COPY (%b) TO STDOUT (FORMAT csv, HEADER)" % sql, stream)
                yield stream
            else:
                columns, rows = self._describe(sql), self._rows(sql)
                yield Table(columns, in_batches(lambda size: list(islice(rows, size))))

    def _describe(self, sql: bytes) -> list[Column]:
        self._checked(self._pq.prepare(b"", sql))
        result = self._checked(self._pq.describe_prepared(b""))
        if not result.nfields:
            raise SourceError(NO_ROWS)
        columns = []
        for index in range(result.nfields):
            name, kind = (result.fname(index) or b"").decode(), _KINDS.get(result.ftype(index), Kind.TEXT)
            precision, scale = divmod(result.fmod(index) - 4, 65536)
            sized = kind is Kind.DECIMAL and 0 <= scale <= precision
            columns.append(Column(name, kind, precision, scale) if sized else Column(name, kind))
        return columns

    def _rows(self, sql: bytes) -> Iterator[list[str | None]]:
        for chunk in self._copy(b"COPY (%b) TO STDOUT" % sql, CsvStream()):
            for line in chunk.decode().split("\n")[:-1]:
                yield [_unescape(field) if "\\" in field else field for field in line.split("\t")]

    def _copy(self, command: bytes, stream: CsvStream) -> Iterator[bytearray]:
        """Chunks of whole rows. The extended protocol refuses a second statement."""
        self._pq.send_query_params(command, None)
        while self._pq.flush():
            select.select([], [self._pq.socket], [])
        self._checked(self._next_result())
        next_row, chunk = self._pq.get_copy_data, bytearray()
        while True:
            size, row = next_row(1)
            while size > 0:
                chunk += row
                size, row = next_row(1)
            if size < 0:
                break
            if len(chunk) >= BATCH_BYTES:
                yield chunk
                chunk = bytearray()
            self._receive()
        # A failure in mid-stream ends the rows just as success does. Only this result tells.
        stream.rows = self._checked(self._next_result()).command_tuples or 0
        self._next_result()
        yield chunk

    def _receive(self) -> None:
        self._readable.poll()
        self._pq.consume_input()

    def _next_result(self) -> pq.abc.PGresult | None:
        # get_result would wait with the GIL held, and then no other thread could cancel.
        while self._pq.is_busy():
            self._receive()
        return self._pq.get_result()

    def check(self, extraction: Extraction) -> None:
        with self._transaction(extraction.timeout):
            self._describe(self._sql(extraction))
            self._checked(self._pq.exec_params(b"EXPLAIN " + self._sql(extraction), None))

    def tables(self) -> list[str]:
        sql = b"""SELECT table_schema || '.' || table_name FROM information_schema.tables
                  WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1"""
        with self._transaction(60):
            return [str(name) for (name,) in self._rows(sql)]

    def cancel(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=CONNECT_SECONDS)

    def close(self) -> None:
        self._connection.close()
