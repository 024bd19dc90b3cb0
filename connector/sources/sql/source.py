"""An SQL database as a source."""

import importlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from connector.model.errors import InputError
from connector.model.parameters import Parameter
from connector.results.table import CsvStream, Table
from connector.sources.base import Extraction, Source, SourceSettings
from connector.sources.sql.address import Address, parse_address
from connector.sources.sql.dialect import Database
from connector.sources.sql.statement import Slot, Statement
from connector.support.extras import needing, require_module
from connector.support.keys import Key
from connector.support.secrets import Secret, SecretUrl

# By dialect: its module and class, and the driver that it imports.
_DIALECTS = {
    "sqlite": ("sqlite", "Sqlite", "sqlite3"),
    "postgresql": ("postgresql", "Postgresql", "psycopg"),
    "mysql": ("mysql", "Mysql", "pymysql"),
    "sqlalchemy": ("generic", "Generic", "sqlalchemy"),
}
# A read-only transaction stops writes in these engines, except for MySQL's INTO OUTFILE.
_WRITES = {"sqlite": set(), "postgresql": set(), "mysql": {"INTO"}}
_WRITES_ELSEWHERE = {
    "INSERT",
    "UPDATE",
    "DELETE",
    "MERGE",
    "INTO",
    "CREATE",
    "ALTER",
    "DROP",
    "TRUNCATE",
    "GRANT",
    "COMMIT",
}


def _dialect_of(address: Address) -> str:
    return address.engine if address.native else "sqlalchemy"


class SqlSource(Source):
    source_keys = (
        Key(
            "url", SecretUrl, "Give a URL like sqlite:///plant.db or postgresql://host/plant.", required=True
        ),
        Key("username", str, "The login. Give it SELECT rights only."),
        Key("password", Secret, "The login's password."),
    )
    query_keys = (
        Key(
            "sql",
            str,
            "Put the SQL in this key, or in NAME.sql beside this file.",
            required=True,
            multiline=True,
        ),
    )

    _database: Database | None = None
    _address: Address | None = None

    @classmethod
    def validate(cls, settings: SourceSettings) -> None:
        dialect = _dialect_of(parse_address(settings.options, with_password=False))
        require_module(_DIALECTS[dialect][2], dialect)

    @classmethod
    def prepare(
        cls, settings: SourceSettings, options: Mapping[str, Any], parameters: Collection[Parameter]
    ) -> Statement:
        from connector.sources.sql.compiler import compile_sql

        engine = parse_address(settings.options, with_password=False).engine
        statement = compile_sql(options["sql"], engine, parameters)
        if writes := statement.keywords & _WRITES.get(engine, _WRITES_ELSEWHERE):
            raise InputError(f"sql: sources are read-only, so a query can't use {min(writes)}.")
        return statement

    @classmethod
    def require_every_row(cls, plan: Statement, column: str) -> None:
        if limits := plan.outer_keywords & {"LIMIT", "FETCH", "TOP"}:
            raise InputError(
                f"sql: leave out {min(limits)}. Rows sent before would fill it, and later ones never go."
            )
        parts = plan.parts
        before = [str(parts[index - 1]) for index, part in enumerate(parts) if part == Slot("since")]
        if not before or any(re.search(r"(?<!<)>\s*$", text) for text in before):
            raise InputError("sql: compare the column with >= :since. With >, a row that ties would be lost.")

    def _connect(self) -> Database:
        address = parse_address(self.settings.options)
        if self._database and address == self._address and self._database.reusable():
            return self._database
        self.close()
        module, name, _ = _DIALECTS[_dialect_of(address)]
        with needing(_dialect_of(address)):
            dialect = getattr(importlib.import_module(f"connector.sources.sql.{module}"), name)
        database: Database = dialect(address, self.settings.timezone)
        self._database, self._address = database, address
        return database

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table | CsvStream]:
        database = self._connect()
        try:
            with database.read(extraction) as data:
                yield data
        except BaseException:
            self.close()  # it may be in the middle of a result
            raise

    def test(self) -> None:
        self.close()
        self._connect()

    def check(self, extraction: Extraction) -> None:
        try:
            self._connect().check(extraction)
        finally:
            self.close()

    def tables(self) -> list[str]:
        return self._connect().tables()

    def cancel(self) -> None:
        if database := self._database:
            database.cancel()

    def close(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()
