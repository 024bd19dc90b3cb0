"""Saves and finds API endpoints, and knows who may use them."""

import sqlite3
from dataclasses import dataclass
from datetime import timedelta

from connector.model.errors import suggestion
from platform_stub.auth.users import User
from platform_stub.documents import Document, Fields, without_blanks
from platform_stub.endpoints.action import ACTION_KEYS, Action
from platform_stub.endpoints.model import Target
from platform_stub.endpoints.store import Endpoints
from platform_stub.errors import Conflict, Forbidden, Invalid, NotFound
from platform_stub.signals import Signal
from platform_stub.storage.database import Database
from platform_stub.times import parse_span

KINDS = ("function", "snapshot", "import")
DEFAULT_CACHE = "24h"
_KEYS = ("name", "kind", "description", "endpoint", *ACTION_KEYS, "access", "cache_for")


@dataclass(frozen=True)
class ApiEndpoint:
    id: int
    name: str
    description: str
    target: Target
    access: list[str]
    cache_for: str

    @property
    def kind(self) -> str:
        return self.target.kind

    @property
    def cache_lifetime(self) -> timedelta:
        return parse_span(self.cache_for or DEFAULT_CACHE)

    def document(self) -> Document:
        return without_blanks(
            {
                "name": self.name,
                "kind": self.kind,
                "description": self.description,
                "endpoint": self.target.endpoint.path,
                "cache_for": self.cache_for,
                "access": self.access,
                **self.target.action.document(),
            }
        )


class ApiEndpoints:
    def __init__(self, database: Database, endpoints: Endpoints, changed: Signal) -> None:
        self._database = database
        self._endpoints = endpoints
        self._changed = changed

    def all(self) -> list[ApiEndpoint]:
        return [self._loaded(row) for row in self._database.rows("SELECT * FROM api_endpoints ORDER BY name")]

    def visible_to(self, user: User) -> list[ApiEndpoint]:
        return [api for api in self.all() if self._allows(api, user)]

    def get(self, name: str) -> ApiEndpoint:
        if row := self._database.row("SELECT * FROM api_endpoints WHERE name = ?", name):
            return self._loaded(row)
        raise NotFound(f"There is no API endpoint {name!r}.")

    def usable_by(self, name: str, user: User) -> ApiEndpoint:
        try:
            api = self.get(name)
        except NotFound as error:
            hint = suggestion(name, [other.name for other in self.visible_to(user)])
            raise NotFound(f"{error}{hint}") from None
        if not self._allows(api, user):
            raise Forbidden(f"{user.name} has no access to {api.name}.")
        return api

    def save(self, document: object) -> ApiEndpoint:
        fields = Fields(document, _KEYS)
        name, kind, cache_for = fields.name(), fields.choice("kind", KINDS), fields.text("cache_for")
        if cache_for and kind != "function":
            raise Invalid("only a function has a cache", "cache_for")
        parse_span(cache_for or DEFAULT_CACHE, "cache_for")
        with self._database.transaction():
            target = self._endpoints.target(fields, kind)
            api_id = self._database.value(
                "INSERT INTO api_endpoints VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (name)"
                " DO UPDATE SET kind = ?2, description = ?3, endpoint_id = ?4, action = ?5, cache_for = ?6"
                " RETURNING id",
                name,
                kind,
                fields.text("description"),
                target.endpoint.id,
                target.action.to_json(),
                cache_for,
            )
            self._grant(api_id, fields.texts("access"))
            if kind != "snapshot":
                self._database.change(
                    "DELETE FROM datasets WHERE api_endpoint_id = ? AND user_id IS NULL", api_id
                )
        self._changed.fire()
        return self.get(name)

    def delete(self, name: str) -> None:
        with self._database.transaction():
            api = self.get(name)
            if tasks := self._database.rows("SELECT name FROM tasks WHERE api_endpoint_id = ?", api.id):
                raise Conflict(f"{api.name} is in use by task {', '.join(row['name'] for row in tasks)}.")
            self._database.change("DELETE FROM api_endpoints WHERE id = ?", api.id)
        self._changed.fire()

    def _grant(self, api_id: int, names: list[str]) -> None:
        self._database.change("DELETE FROM access WHERE api_endpoint_id = ?", api_id)
        for name in names:
            if not self._database.change(
                "INSERT INTO access SELECT ?1, id, NULL, 0 FROM users WHERE name = ?2"
                " UNION ALL SELECT ?1, NULL, id, 0 FROM groups WHERE name = ?2",
                api_id,
                name,
            ):
                raise Invalid(f"there is no user or group {name!r}", "access")

    def _allows(self, api: ApiEndpoint, user: User) -> bool:
        return user.admin or bool(
            self._database.row(
                "SELECT 1 FROM access WHERE api_endpoint_id = ?1"
                " AND (user_id = ?2 OR group_id IN (SELECT group_id FROM members WHERE user_id = ?2))",
                api.id,
                user.id,
            )
        )

    def _loaded(self, row: sqlite3.Row) -> ApiEndpoint:
        access = self._database.rows(
            "SELECT DISTINCT coalesce(users.name, groups.name) FROM access"
            " LEFT JOIN users ON users.id = user_id LEFT JOIN groups ON groups.id = group_id"
            " WHERE api_endpoint_id = ? ORDER BY 1",
            row["id"],
        )
        target = Target(
            self._endpoints.by_id(row["endpoint_id"]), Action.from_json(row["action"]), row["kind"]
        )
        names = [entry[0] for entry in access]
        return ApiEndpoint(row["id"], row["name"], row["description"], target, names, row["cache_for"])
