"""MySQL and MariaDB, streamed row by row."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import pymysql
from pymysql.constants import COMMAND
from pymysql.converters import encoders
from pymysql.cursors import SSCursor
from pymysql.protocol import FieldDescriptorPacket

from connector.model.increments import Since
from connector.results.table import Table
from connector.sources.base import CONNECT_SECONDS, Extraction, PassingFault, SourceError, Unreachable
from connector.sources.sql.address import Address
from connector.sources.sql.dialect import LOGIN_HINT, NO_ROWS, REACH_HINT, Database, converted, in_batches
from connector.sources.sql.mysql_columns import Reading, reading
from connector.sources.sql.statement import Slot, Statement, empty_subquery

_CANT_CONNECT = {1040, 1053, 1203, 2002, 2003, 2006, 2013}
_PASSING = {1053, 1205, 1213, 1927, 2006, 2013}
_CUT_SHORT = {1260, 1301}  # by group_concat_max_len and max_allowed_packet
_UNKNOWN_ZONE = 1298
_EMPTY_LIST = empty_subquery("SELECT NULL FROM DUAL WHERE 0")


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


def _exactly(sql: str, statement: Statement, readings: list[Reading]) -> str:
    """The query, with any column that needs it asked for in a form that loses nothing."""
    if all(how.select == "{}" for how in readings):
        return sql
    # A subquery's ORDER BY is ignored unless it has a limit.
    if "ORDER" in statement.outer_keywords and not statement.outer_keywords & {"LIMIT", "FETCH", "OFFSET"}:
        sql += f" LIMIT {2**64 - 1}"
    names = [f"c{index}" for index in range(len(readings))]
    selected = ", ".join(how.select.format(name) for how, name in zip(readings, names, strict=True))
    return f"WITH connector_rows ({', '.join(names)}) AS ({sql}) SELECT {selected} FROM connector_rows"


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

    def _wall_clock(self, moment: datetime, is_bound: bool) -> datetime:
        """The server knows no offsets, so it reads a time in a repeated hour as the first of the two."""
        local = moment.astimezone(self._zone)
        repeat = local.replace(fold=1).astimezone(UTC) - local.replace(fold=0).astimezone(UTC)
        if local.fold and not is_bound:
            raise SourceError(
                f"{local} is in a repeated hour, which MySQL can't tell from the hour before. "
                "Set the source's timezone to UTC."
            )
        return local.replace(tzinfo=None) - repeat * is_bound

    def _literal(self, value: Any, slot: Slot) -> str:
        plain = value.value if isinstance(value, Since) else value
        if isinstance(plain, datetime) and plain.tzinfo:
            plain = self._wall_clock(plain, is_bound=isinstance(value, Since))
        keyword = {"date": "DATE ", "timestamp": "TIMESTAMP "}.get(slot.kind, "") if plain is not None else ""
        return f"{keyword}{self._connection.escape(plain)}"  # not in brackets, which LIMIT refuses

    def _describe(self, sql: str) -> list[Reading]:
        """Has the server prepare the statement, which PyMySQL has no call for."""
        connection = self._connection
        with self._errors():
            connection._execute_command(COMMAND.COM_STMT_PREPARE, sql)
            _, statement_id, columns, placeholders = connection._read_packet().read_struct("<BIHH")
            if placeholders or not columns:
                raise SourceError("write a parameter as :name, not as ?." if placeholders else NO_ROWS)
            fields = [connection._read_packet(FieldDescriptorPacket) for _ in range(columns)]
            connection._read_packet()  # the end of the fields
            connection._execute_command(COMMAND.COM_STMT_CLOSE, statement_id.to_bytes(4, "little"))
        return [reading(field, self._zone) for field in fields]

    @contextmanager
    def _cursor(self, sql: str) -> Iterator[Any]:
        with self._errors():
            self._connection.query("START TRANSACTION READ ONLY")
            cursor = self._connection.cursor(SSCursor)
            try:
                cursor.execute(sql)
                yield cursor
            except BaseException:
                if result := self._connection._result:
                    result.unbuffered_active = False  # or PyMySQL would read all the remaining rows
                raise
            warned = cursor.warning_count
            cursor.close()
            for _, code, message in self._connection.show_warnings() if warned else ():
                if int(code) in _CUT_SHORT:
                    raise SourceError(f"MySQL changed a value: {message}. Raise that limit on the server.")
            self._connection.rollback()

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table]:
        sql = extraction.plan.render(extraction.values, self._literal, _EMPTY_LIST)
        self._connection._read_timeout = extraction.timeout + 10
        readings = self._describe(sql)
        with self._cursor(_exactly(sql, extraction.plan, readings)) as cursor:
            respellers = {index: how.respell for index, how in enumerate(readings) if how.respell}
            yield Table([how.column for how in readings], converted(in_batches(cursor.fetchmany), respellers))

    def check(self, extraction: Extraction) -> None:
        self._describe(extraction.plan.render(extraction.values, self._literal, _EMPTY_LIST))

    def tables(self) -> list[str]:
        with self._cursor("SHOW TABLES") as cursor:
            return [name for (name,) in cursor]

    def cancel(self) -> None:
        with suppress(pymysql.Error), pymysql.connect(**self._options, read_timeout=CONNECT_SECONDS) as other:
            other.query(f"KILL {self._connection.thread_id():d}")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()
