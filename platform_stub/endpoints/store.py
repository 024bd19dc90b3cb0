"""Saves and finds endpoints."""

import contextlib
import json
import sqlite3
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from connector.model.errors import suggestion
from platform_stub.auth.vault import Vault
from platform_stub.documents import Fields
from platform_stub.endpoints.action import Action
from platform_stub.endpoints.model import CLOUD, OFFLINE, ONLINE, Endpoint, Target
from platform_stub.endpoints.types import TYPES
from platform_stub.endpoints.types.base import Driver
from platform_stub.endpoints.types.database import DatabaseDriver
from platform_stub.errors import Conflict, Invalid, NotFound, about
from platform_stub.requests.queue import check_connector_name
from platform_stub.signals import Signal
from platform_stub.storage.database import Database
from platform_stub.times import parse_span

_KEYS = (
    "folder",
    "name",
    "description",
    "type",
    "workstation",
    "connection",
    "monitored_frequency",
    "status",
)


class Endpoints:
    def __init__(self, database: Database, vault: Vault, folder: Path, changed: Signal) -> None:
        self._database = database
        self._vault = vault
        self._folder = folder
        self._changed = changed

    def all(self) -> list[Endpoint]:
        endpoints = [_endpoint(row) for row in self._database.rows("SELECT * FROM endpoints")]
        return sorted(endpoints, key=lambda found: (found.folder.lower().split("/"), found.name.lower()))

    def get(self, path: str) -> Endpoint:
        if found := self._at("/" + path.strip().strip("/")):
            return found
        hint = suggestion(path, [endpoint.path for endpoint in self.all()])
        raise NotFound(f"There is no endpoint {path!r}.{hint}")

    def by_id(self, endpoint_id: int) -> Endpoint:
        if row := self._database.row("SELECT * FROM endpoints WHERE id = ?", endpoint_id):
            return _endpoint(row)
        raise NotFound("That endpoint doesn't exist, or no longer does.")

    def save(
        self, document: object, moved_from: Endpoint | None = None, must_be_new: bool = False
    ) -> Endpoint:
        """Creates the endpoint at that path, or changes it. Status and secrets that are left out stay."""
        fields = Fields(document, _KEYS)
        with self._database.transaction():
            old = self._at(path_of(fields))
            if old and (must_be_new or (moved_from and old.id != moved_from.id)):
                raise Invalid("this folder already has an endpoint of that name", "name")
            old = moved_from or old
            new = self._read(fields, old)
            if old and (old.document(), old.sealed_secrets) == (new.document(), new.sealed_secrets):
                return old
            self._write(new)
            return self.get(new.path)

    def set_status(self, path: str, status: str) -> Endpoint:
        with self._database.transaction():
            if (endpoint := self.get(path)).status != status:
                self._write(replace(endpoint, status=status))
            return self.get(path)

    def delete(self, path: str) -> None:
        with self._database.transaction():
            endpoint = self.get(path)
            users = self._database.rows(
                "SELECT 'API endpoint ' || name FROM api_endpoints WHERE endpoint_id = ?1"
                " UNION ALL SELECT 'task ' || name FROM tasks WHERE endpoint_id = ?1",
                endpoint.id,
            )
            if users:
                raise Conflict(f"{endpoint.path} is in use by {', '.join(row[0] for row in users)}.")
            self._database.change("DELETE FROM endpoints WHERE id = ?", endpoint.id)
        self._changed.fire()

    def secret_names(self, endpoint: Endpoint) -> list[str]:
        return list(self._readable_secrets(endpoint))

    def driver(self, endpoint: Endpoint) -> Driver:
        connection = endpoint.connection | self._vault.open(endpoint.sealed_secrets)
        return TYPES[endpoint.type](connection, self._folder)

    def target(self, fields: Fields, kind: str = "") -> Target:
        """Reads `endpoint` and what to run on it, and checks as much as can be without connecting."""
        with about("endpoint"):
            endpoint = self.get(fields.required("endpoint"))
        if kind == "import" and endpoint.runs != DatabaseDriver.runs:
            raise Invalid(f"an import needs a Database endpoint on {CLOUD}", "endpoint")
        action = Action.read(fields, endpoint.runs)
        if action.options and action.key != "path":
            raise Invalid("only a REST path takes options", "options")
        if endpoint.on_cloud:
            with about(action.key):
                driver = self.driver(endpoint)
                if kind == "import" and isinstance(driver, DatabaseDriver):
                    driver.prepare_import(action)
                else:
                    driver.prepare(action)
        return Target(endpoint, action, kind)

    def _at(self, path: str) -> Endpoint | None:
        row = self._database.row("SELECT * FROM endpoints WHERE path = ?", path)
        return _endpoint(row) if row else None

    def _read(self, fields: Fields, old: Endpoint | None) -> Endpoint:
        path, type_id = path_of(fields), fields.choice("type", TYPES)
        workstation = fields.text("workstation", CLOUD)
        given = fields.table("connection")
        if workstation.upper() == CLOUD:
            with about("connection"):
                workstation, (connection, sealed) = CLOUD, self._cloud_connection(type_id, given, old)
        else:
            check_connector_name(workstation, "workstation")
            with about("connection"):
                if extra := [key for key in given if key.lower() != "source"]:
                    raise Invalid(
                        "on a connector the only key is source; the rest stays on its host", extra[0]
                    )
                connection, sealed = {"source": Fields(given, ["source"]).required("source")}, ""
        frequency = fields.text("monitored_frequency")
        if frequency and not (
            timedelta(minutes=1) <= parse_span(frequency, "monitored_frequency") <= timedelta(hours=24)
        ):
            raise Invalid("it must be from 1 minute to 24 hours", "monitored_frequency")
        return Endpoint(
            id=old.id if old else 0,
            path=path,
            description=fields.text("description"),
            type=type_id,
            workstation=workstation,
            connection=connection,
            sealed_secrets=sealed,
            monitored_frequency=frequency,
            status=fields.choice("status", (ONLINE, OFFLINE), old.status if old else ONLINE),
        )

    def _cloud_connection(
        self, type_id: str, given: object, old: Endpoint | None
    ) -> tuple[dict[str, str], str]:
        """The open settings and the sealed ones. A secret is removed by setting it to the empty string."""
        settings = TYPES[type_id].settings
        fields = Fields(given, [setting.name for setting in settings])
        kept = self._readable_secrets(old) if old and old.type == type_id else {}
        plain: dict[str, str] = {}
        secrets: dict[str, str] = {}
        for setting in settings:
            name = setting.name
            value = (
                kept.get(name, "")
                if fields.raw(name) is None
                else fields.text(name, strip=not setting.secret)
            )
            if value:
                (secrets if setting.secret else plain)[name] = value
        TYPES[type_id](plain | secrets, self._folder)
        return (
            plain,
            old.sealed_secrets
            if old and old.type == type_id and secrets == kept
            else self._vault.seal(secrets),
        )

    def _readable_secrets(self, endpoint: Endpoint) -> dict[str, str]:
        with contextlib.suppress(Conflict):  # after a lost key they can only be entered again
            return self._vault.open(endpoint.sealed_secrets)
        return {}

    def _write(self, endpoint: Endpoint) -> None:
        """Any change forgets the last check, which makes a monitored endpoint Unknown."""
        self._database.change(
            "INSERT INTO endpoints (id, path, description, type, workstation, connection, sealed_secrets,"
            " monitored_frequency, status) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
            " ON CONFLICT (id) DO UPDATE SET path = ?2, description = ?3, type = ?4, workstation = ?5,"
            " connection = ?6, sealed_secrets = ?7, monitored_frequency = ?8, status = ?9,"
            " revision = revision + 1, checked_at = NULL, check_error = '', check_request_id = NULL",
            endpoint.id or None,
            endpoint.path,
            endpoint.description,
            endpoint.type,
            endpoint.workstation,
            json.dumps(endpoint.connection),
            endpoint.sealed_secrets,
            endpoint.monitored_frequency,
            endpoint.status,
        )
        self._changed.fire()


def path_of(fields: Fields) -> str:
    folders = [part.strip() for part in fields.text("folder").replace("\\", "/").split("/") if part.strip()]
    if len(folders) > 16 or not all(
        part.isprintable() and part.strip(".") and len(part) <= 64 for part in folders
    ):
        raise Invalid("expected a path like /sites/north, of at most 16 names of 64 characters", "folder")
    return "/".join(["", *folders, fields.name()])


def _endpoint(row: sqlite3.Row) -> Endpoint:
    checked_at = row["checked_at"] and datetime.fromisoformat(row["checked_at"])
    return Endpoint(**{**dict(row), "connection": json.loads(row["connection"]), "checked_at": checked_at})
