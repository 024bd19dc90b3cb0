"""Reads a database URL, in SQLAlchemy's spelling or JDBC's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from connector.model.errors import InputError
from connector.support.secrets import reveal

_ENGINES = {"postgres": "postgresql", "mariadb": "mysql", "sqlite3": "sqlite"}
_OUR_DRIVERS = {
    "postgresql": ("", "psycopg", "psycopg2"),
    "mysql": ("", "pymysql", "mysqldb"),
    "sqlite": ("", "pysqlite"),
}
_SERVER = re.compile(
    r"//(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^/:?@]*))"
    r"(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^?@]*))?(?:\?(?P<options>.*))?"
)
_EXPECTED = (
    "url: write it like sqlite:///plant.db or postgresql://host:5432/plant, "
    "with the login in the username and password keys."
)


@dataclass(frozen=True)
class Address:
    engine: str
    native: bool  # served by one of our own dialects, not through SQLAlchemy
    url: str = field(repr=False)
    host: str = ""
    port: int | None = None
    database: str = ""
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    options: Mapping[str, str] = field(default_factory=dict, repr=False)


def parse_address(keys: Mapping[str, Any], with_password: bool = True) -> Address:
    url = keys["url"].reveal()
    match = re.fullmatch(r"(jdbc:)?([a-z][a-z0-9]*)(?:\+(\w+))?:(.*)", url, re.IGNORECASE)
    if not match:
        raise InputError(_EXPECTED)
    jdbc, engine, rest = match[1], _ENGINES.get(match[2].lower(), match[2].lower()), match[4]
    username, password = keys["username"], reveal(keys["password"]) if with_password else None
    if (match[3] or "").lower() not in _OUR_DRIVERS.get(engine, ()):
        if jdbc:
            raise InputError(
                "url: JDBC spelling works for SQLite, PostgreSQL and MySQL. Use an SQLAlchemy URL."
            )
        return Address(engine, False, url, username=username, password=password)
    if engine == "sqlite":
        path = rest.partition("?")[0].removeprefix("" if jdbc else "///")
        if path in ("", ":memory:") or not (jdbc or rest.startswith("///")):
            raise InputError("url: write sqlite:///NAME for a file in the config folder, or sqlite:////PATH.")
        return Address(engine, True, url, database=str(((keys["url"].folder or Path()) / path).absolute()))
    if not (server := _SERVER.fullmatch(rest)):
        raise InputError(_EXPECTED)
    parts = {name: unquote(text) for name, text in server.groupdict("").items()}
    options = dict(parse_qsl(server["options"] or ""))
    url_user, url_password = options.pop("user", parts["user"]), options.pop("password", parts["password"])
    return Address(
        engine,
        True,
        url,
        host=parts["ipv6"] or parts["host"],
        port=int(parts["port"]) if parts["port"] else None,
        database=parts["database"],
        username=username or url_user or None,
        password=password or url_password or None,
        options=options,
    )
