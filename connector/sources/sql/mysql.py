"""MySQL and MariaDB, streamed row by row."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import pymysql
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from connector.results.spelling import spell, spell_float
from connector.results.table import Batch, Column, Kind, Table
from connector.sources.base import CONNECT_SECONDS, Extraction, PassingFault, SourceError, Unreachable
from connector.sources.sql.address import Address
from connector.sources.sql.dialect import LOGIN_HINT, NO_ROWS, REACH_HINT, Database, in_batches
from connector.sources.sql.statement import Since, Slot, empty_subquery

_CANT_CONNECT = {1040, 1053, 1203, 2002, 2003, 2006, 2013}
_PASSING = {1053, 1205, 1213, 1927, 2006, 2013}
_UNKNOWN_ZONE = 1298
_BINARY_CHARSET = 63
_INTEGERS = {
    FIELD_TYPE.TINY,
    FIELD_TYPE.SHORT,
    FIELD_TYPE.INT24,
    FIELD_TYPE.LONG,
    FIELD_TYPE.LONGLONG,
    FIELD_TYPE.YEAR,
}
_EMPTY_LIST = empty_subquery("SELECT NULL FROM DUAL WHERE 0")

Respell = Callable[[Any], Any] | None


def _connection_options(address: Address) -> dict[str, Any]:
    options = {name.lower(): value for name, value in address.options.items()}
    settings: dict[str, Any] = {"unix_socket": options.pop("unix_socket", None)}
    authority, certificate, key = (options.pop(name, None) for name in ("ssl_ca", "ssl_cert", "ssl_key"))
    if (
        "true" in (options.pop("ssl", "").lower(), options.pop("usessl", "").lower())
        or authority
        or certificate
    ):
        settings["ssl"] = ssl.create_default_context(cafile=authority)
        if certificate:
            settings["ssl"].load_cert_chain(certificate, key, password="")
    # The text is always UTF-8, and the zone is the source's timezone.
    if unknown := options.keys() - {"charset", "characterencoding", "useunicode", "servertimezone"}:
        raise SourceError(
            f"url: {min(unknown)} is not one of unix_socket, ssl, ssl_ca, ssl_cert and ssl_key."
        )
    return settings | {
        "host": address.host or "localhost",
        "port": address.port or 3306,
        "database": address.database or None,
        "user": address.username,
        "password": (address.password or "").encode(),
        "charset": "utf8mb4",
        "conv": dict(encoders),  # no decoders: values stay as the server wrote them
        "connect_timeout": CONNECT_SECONDS,
    }


def _trim_decimals(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def _boolean(column: str, text: str) -> str:
    if text not in ("0", "1"):
        raise SourceError(
            f"column {column} is a TINYINT(1), so a boolean, but holds {text}. Select {column} + 0."
        )
    return "t" if text == "1" else "f"


def _with_offset(column: str, zone: ZoneInfo, text: str) -> str:
    if zone.key == "UTC" or text.startswith("0000"):
        return _trim_decimals(text) + "+00"
    moment = datetime.fromisoformat(text).replace(tzinfo=zone)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise SourceError(
            f"column {column} has {text}, which happens twice in {zone.key}, and comes with no offset. "
            f"Set the source's timezone to UTC, or select UNIX_TIMESTAMP({column})."
        )
    return spell(moment)


def _describe(field: Any, zone: ZoneInfo) -> tuple[Column, Respell]:
    """The column, and what turns the server's spelling into PostgreSQL's."""
    name, code = field.name, field.type_code
    if code == FIELD_TYPE.TINY and field.length == 1:
        return Column(name, Kind.BOOLEAN), partial(_boolean, name)
    if code in _INTEGERS:
        kind = Kind.DECIMAL if code == FIELD_TYPE.LONGLONG and field.flags & FLAG.UNSIGNED else Kind.INTEGER
        return Column(name, kind), int if field.flags & FLAG.ZEROFILL else None
    match code:
        case FIELD_TYPE.DECIMAL | FIELD_TYPE.NEWDECIMAL:
            digits = (
                field.length - (field.scale > 0) - (not field.flags & FLAG.UNSIGNED)
            )  # less point and sign
            return Column(name, Kind.DECIMAL, max(digits, field.scale, 1), field.scale), None
        case FIELD_TYPE.FLOAT | FIELD_TYPE.DOUBLE:
            return Column(name, Kind.FLOAT), lambda text: spell_float(float(text))
        case FIELD_TYPE.DATE:
            return Column(name, Kind.DATE), None
        case FIELD_TYPE.TIME:
            return Column(name, Kind.TIME), _trim_decimals
        case FIELD_TYPE.DATETIME:
            return Column(name, Kind.TIMESTAMP), _trim_decimals
        case FIELD_TYPE.TIMESTAMP:
            return Column(name, Kind.TIMESTAMPTZ), partial(_with_offset, name, zone)
        case FIELD_TYPE.JSON:
            return Column(name, Kind.JSON), None
        case FIELD_TYPE.BIT if field.length == 1:
            return Column(name, Kind.BOOLEAN), lambda bits: bits not in (b"\0", b"0")
        case FIELD_TYPE.BIT:
            return Column(name, Kind.TEXT), lambda bits: f"{int.from_bytes(bits):0{field.length}b}"
    binary = field.charsetnr == _BINARY_CHARSET and code != FIELD_TYPE.NULL
    return Column(name, Kind.BYTES if binary else Kind.TEXT), None


def _respelled(batch: Batch, respellers: list[Respell]) -> Batch:
    columns = [
        [None if value is None else respell(value) for value in values] if respell else values
        for values, respell in zip(zip(*batch, strict=True), respellers, strict=True)
    ]
    return list(zip(*columns, strict=True))


class Mysql(Database):
    def __init__(self, address: Address, zone: ZoneInfo) -> None:
        self._zone, self._options = zone, _connection_options(address)
        try:
            # The read time-out is for a server that accepts and says nothing. Queries have their own.
            self._connection: Any = pymysql.connect(**self._options, read_timeout=CONNECT_SECONDS)
        except pymysql.Error as error:
            if error.args[0] in _CANT_CONNECT and "CERTIFICATE" not in str(error):
                raise Unreachable(f"MySQL can't be reached: {error.args[-1]}. {REACH_HINT}") from None
            raise SourceError(f"MySQL refused us: {error.args[-1]}. {LOGIN_HINT}") from None
        with self._errors():
            self._connection.query("SET SESSION TRANSACTION READ ONLY")
            offset_or_name = self._connection.escape("+00:00" if zone.key == "UTC" else zone.key)
            self._connection.query(f"SET time_zone = {offset_or_name}, net_write_timeout = 600")

    def reusable(self) -> bool:
        self._connection._read_timeout = CONNECT_SECONDS
        with suppress(pymysql.Error):
            self._connection.ping(reconnect=False)
            return True
        return False

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            hint = ""
            if error.args[0] == _UNKNOWN_ZONE:
                hint = (
                    " Load the server's zones with mysql_tzinfo_to_sql, or set the source's timezone to UTC."
                )
            kind = PassingFault if error.args[0] in _PASSING else SourceError
            raise kind(f"MySQL: {error.args[-1]}.{hint}") from None

    def _literal(self, value: Any, slot: Slot) -> str:
        value = value.value if isinstance(value, Since) else value
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(self._zone).replace(tzinfo=None)
        keyword = {"date": "DATE ", "timestamp": "TIMESTAMP "}.get(slot.kind, "") if value is not None else ""
        return f"({keyword}{self._connection.escape(value)})"

    @contextmanager
    def _cursor(self, sql: str, timeout: float) -> Iterator[Any]:
        with self._errors():
            self._connection._read_timeout = timeout + 10
            self._connection.query("START TRANSACTION READ ONLY")
            cursor = self._connection.cursor(SSCursor)
            try:
                cursor.execute(sql)
                yield cursor
            except BaseException:
                if result := self._connection._result:
                    result.unbuffered_active = False  # or PyMySQL would read all the remaining rows
                raise
            cursor.close()
            self._connection.rollback()

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table]:
        sql = extraction.plan.render(extraction.values, self._literal, _EMPTY_LIST)
        with self._cursor(sql, extraction.timeout) as cursor:
            if not cursor.description:
                raise SourceError(NO_ROWS)
            described = [_describe(field, self._zone) for field in cursor._result.fields]
            respellers = [respell for _, respell in described]
            batches = (_respelled(batch, respellers) for batch in in_batches(cursor.fetchmany))
            yield Table([column for column, _ in described], batches)

    def check(self, extraction: Extraction) -> None:
        sql = extraction.plan.render(extraction.values, self._literal, _EMPTY_LIST)
        with self._cursor(f"PREPARE checked FROM {self._connection.escape(sql)}", extraction.timeout):
            pass

    def tables(self) -> list[str]:
        with self._cursor("SHOW TABLES", 60) as cursor:
            return [name for (name,) in cursor]

    def cancel(self) -> None:
        with suppress(pymysql.Error), pymysql.connect(**self._options, read_timeout=CONNECT_SECONDS) as other:
            other.query(f"KILL {self._connection.thread_id():d}")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()
