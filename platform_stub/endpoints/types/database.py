"""SQL databases. Reading is the agent's own; writing, which the agent never does, is here."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

from connector.model.parameters import as_text
from connector.sources.registry import open_source
from connector.sources.sql.address import Address, parse_address
from connector.sources.sql.compiler import compile_sql
from connector.sources.sql.postgresql_rules import EMPTY_LIST
from connector.sources.sql.statement import Slot, Statement, empty_subquery
from connector.support.extras import needing
from connector.support.secrets import SecretUrl
from platform_stub.endpoints.action import Action
from platform_stub.endpoints.types.base import (
    ADDRESS_PARTS,
    LOGIN,
    Setting,
    SourceDriver,
    Values,
    source_settings,
    url_of,
)
from platform_stub.errors import Invalid, SourceFailed

_PASSWORD_IN_URL = re.compile(r"://[^/]*:.*@|(password|pwd)(=|%3D)", re.IGNORECASE)
_COMMIT = "The commit"
_DRIVERS = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_FROM_DUAL = empty_subquery("SELECT NULL FROM DUAL WHERE 1 = 0")
_EMPTY_LISTS = {"postgresql": EMPTY_LIST, "mysql": _FROM_DUAL, "oracle": _FROM_DUAL}
_EXACT_DIGITS = 15  # what SQLite keeps of a floating-point number


class DatabaseDriver(SourceDriver):
    runs = "statement"
    settings = (
        Setting(
            "url", "URL", "Like postgresql://db.example/plant, or sqlite:///plant.db in the data folder."
        ),
        *ADDRESS_PARTS,
        Setting("database", "Database"),
        *LOGIN,
    )

    def __init__(self, connection: Mapping[str, str], folder: Path) -> None:
        super().__init__(connection, folder)
        url = url_of(connection)
        if _PASSWORD_IN_URL.search(url):
            raise Invalid("put the password in its own key, where it is encrypted", "url")
        if "database" in connection:
            url += f"/{quote(connection['database'], safe='')}"
        login = {key: connection[key] for key in ("username", "password") if key in connection}
        settings = source_settings({"type": "sql", "url": url, **login})
        self.source = open_source(
            replace(settings, options={**settings.options, "url": SecretUrl(url, folder)})
        )

    def prepare(self, action: Action) -> Any:
        return self.source.prepare(self.source.settings, {"sql": action.text}, action.parameters)

    def prepare_import(self, action: Action) -> Statement:
        return compile_sql(action.text, self._address().engine, action.parameters)

    def write(self, action: Action, batch: Sequence[Values], before_commit: Callable[[], None]) -> None:
        """Runs the statement once for each set of values, in one transaction."""
        with needing("sqlalchemy"):
            import sqlalchemy as sa

        statement, address = self.prepare_import(action), self._address()
        self.test()  # its errors say more, and SQLite would create a missing file
        self.close()
        if address.native:
            url = sa.URL.create(
                _DRIVERS[address.engine],
                host=address.host or None,
                port=address.port,
                database=address.database,
                query=address.options,
            )
        else:
            url = sa.make_url(address.url)
        url = url.set(username=address.username, password=address.password)
        step = "Connecting"
        try:
            with sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True).begin() as connection:
                if address.engine == "sqlite":  # its driver opens no transaction for WITH … INSERT
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                for number, values in enumerate(batch, 1):
                    step = f"Iteration {number}"
                    sql, bound = _rendered(statement, values, address.engine)
                    connection.execute(sa.text(sql), bound)
                before_commit()
                step = _COMMIT
        except sa.exc.StatementError as error:
            if step == _COMMIT and getattr(error, "connection_invalidated", False):
                raise SourceFailed(
                    f"The commit got no answer. Check whether the batch arrived: {error.orig}"
                ) from None
            raise SourceFailed(f"{step} failed, and the batch was rolled back: {error.orig}") from None

    def _address(self) -> Address:
        return parse_address(self.source.settings.options)


def _rendered(statement: Statement, values: Values, engine: str) -> tuple[str, dict[str, object]]:
    bound: dict[str, object] = {}

    def bind(value: Any, _slot: Slot) -> str:
        name = f"p{len(bound)}"
        bound[name] = _for_sqlite(value) if engine == "sqlite" else value
        return f"(:{name})"

    empty_list = _EMPTY_LISTS.get(engine) or empty_subquery("SELECT NULL WHERE 1 = 0")
    # SQLAlchemy would find parameters of its own, inside strings and comments too.
    return statement.render(values, bind, empty_list, lambda text: text.replace(":", "\\:")), bound


def _for_sqlite(value: object) -> object:
    """Spelled as the agent's SQLite source spells parameters, so that a query finds the rows again."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ")
    if isinstance(value, Decimal) and len(as_text(value).lstrip("-").replace(".", "")) <= _EXACT_DIGITS:
        return int(value) if value == int(value) else float(value)
    return as_text(value) if isinstance(value, date | Decimal) else value
