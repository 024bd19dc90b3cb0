"""Saves and finds tasks."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal

from connector.model.errors import suggestion
from connector.model.times import parse_zone
from platform_stub.api_endpoints.store import ApiEndpoint, ApiEndpoints
from platform_stub.auth.users import User, Users
from platform_stub.documents import Document, Fields
from platform_stub.endpoints.action import ACTION_KEYS, Action
from platform_stub.endpoints.model import Target
from platform_stub.endpoints.store import Endpoints
from platform_stub.errors import Conflict, Forbidden, Invalid, NotFound, about
from platform_stub.signals import Signal
from platform_stub.storage.database import Database
from platform_stub.tasks.mail import checked_addresses
from platform_stub.tasks.model import Task
from platform_stub.times import Clock, stamp

MAX_ITERATIONS = 10_000
_KEYS = (
    *("name", "api_endpoint", "endpoint", *ACTION_KEYS),
    *("schedule", "timezone", "login", "error_email", "iterations", "paused"),
)
_TASKS = (
    "SELECT tasks.*, users.name AS login, api_endpoints.name AS api FROM tasks"
    " JOIN users ON users.id = login_id LEFT JOIN api_endpoints ON api_endpoints.id = api_endpoint_id"
)


class Tasks:
    def __init__(
        self,
        database: Database,
        users: Users,
        endpoints: Endpoints,
        apis: ApiEndpoints,
        clock: Clock,
        changed: Signal,
    ) -> None:
        self._database = database
        self._users = users
        self._endpoints = endpoints
        self._apis = apis
        self._clock = clock
        self._changed = changed

    def all(self) -> list[Task]:
        return self._where("1")

    def visible_to(self, user: User) -> list[Task]:
        return [task for task in self.all() if task.is_visible_to(user)]

    def get(self, name: str, user: User | None = None) -> Task:
        """With a user, other people's tasks are not found."""
        if task := _first_visible(self._where("tasks.name = ?", name), user):
            return task
        hint = suggestion(name, [task.name for task in (self.visible_to(user) if user else self.all())])
        raise NotFound(f"There is no task {name!r}.{hint}")

    def by_id(self, task_id: int, user: User | None = None) -> Task:
        if task := _first_visible(self._where("tasks.id = ?", task_id), user):
            return task
        raise NotFound("That task doesn't exist, or no longer does.")

    def due(self, now: datetime) -> list[Task]:
        return self._where("next_due <= ?", stamp(now))

    def save(self, document: object, author: User) -> Task:
        """Creates the task of that name, or changes it. A login or `paused` that is left out stays."""
        fields = Fields(document, _KEYS)
        with self._database.transaction():
            old = next(iter(self._where("tasks.name = ?", fields.required("name"))), None)
            if old and not old.is_visible_to(author):
                raise Invalid("another user has a task of that name", "name")
            task = self._read(fields, author, old)
            self._write(task, self._parent_id(task, author), old)
            saved = self.get(task.name)
            # Tried now, with its real Id, so that a mistake shows when it is made and not at night.
            saved.evaluate(saved.next_due or self._clock(), self._clock())
        self._changed.fire()
        return saved

    def set_paused(self, task: Task, paused: bool) -> Task:
        """Times that pass while a task is paused are skipped."""
        if task.paused != paused:
            next_due = None if paused else task.timing.first(self._clock())
            self._database.change(
                "UPDATE tasks SET paused = ?, next_due = ? WHERE id = ?",
                paused,
                next_due and stamp(next_due),
                task.id,
            )
            self._changed.fire()
        return self.by_id(task.id)

    def delete(self, task: Task) -> None:
        with self._database.transaction():
            if children := self._where("parent_id = ?", task.id):
                raise Conflict(f"{children[0].name} runs after {task.name}. Change or delete it first.")
            if self._database.row("SELECT 1 FROM runs WHERE task_id = ? AND state = 'RUNNING'", task.id):
                raise Conflict(f"{task.name} is running. Cancel the run first.")
            self._database.change("DELETE FROM tasks WHERE id = ?", task.id)
        self._changed.fire()

    def check_permission(self, api: ApiEndpoint | None, login: User) -> None:
        if api:
            self._apis.usable_by(api.name, login)
        elif not login.admin:
            raise Forbidden(f"{login.name} is not an admin, and so can only run API endpoints.")

    def _read(self, fields: Fields, author: User, old: Task | None) -> Task:
        name = fields.required("name")
        if not (len(name) <= 100 and name.isprintable() and name.strip(".")):
            raise Invalid("expected one line of at most 100 characters", "name")
        login_name = fields.text("login", (old.login if old else author).name)
        if not author.admin and login_name.lower() != author.name.lower():
            raise Forbidden("Only an admin may choose another login.")
        with about("login"):
            login = self._users.get(login_name)
        iterations = _iterations(fields)
        api, target = self._target(fields, author, iterations)
        with about("login"):
            # An admin may save a task whose login has lost its access since, so that exports apply.
            if not (author.admin and old and old.login.id == login.id):
                self.check_permission(api, login)
        with about("timezone"):
            zone = parse_zone(fields.text("timezone", "UTC"))
        when = fields.raw("schedule")
        return Task(
            id=old.id if old else 0,
            name=name,
            api=api,
            target=target,
            schedule=f"once {when.isoformat()}" if isinstance(when, date) else fields.text("schedule"),
            timezone=zone.key,
            login=login,
            error_email=checked_addresses(fields.text("error_email"), "error_email"),
            iterations=iterations,
            paused=old.paused if old and fields.raw("paused") is None else fields.flag("paused"),
        )

    def _target(
        self, fields: Fields, author: User, rows: list[Document]
    ) -> tuple[ApiEndpoint | None, Target]:
        if name := fields.text("api_endpoint"):
            if extra := [key for key in ("endpoint", *ACTION_KEYS) if fields.raw(key)]:
                raise Invalid("the API endpoint already says this; leave it out", extra[0])
            with about("api_endpoint"):
                api = self._apis.usable_by(name, author)
            return api, api.target
        if not fields.text("endpoint"):
            raise Invalid("it is required, unless you give an endpoint and what to run", "api_endpoint")
        self.check_permission(None, author)
        if rows and not fields.table("parameters"):
            fields = fields.replacing("parameters", dict.fromkeys(rows[0], "text"))
        return None, self._endpoints.target(fields)

    def _parent_id(self, task: Task, author: User) -> int | None:
        if not task.timing.after:
            return None
        with about("schedule"):
            parent = ancestor = self.get(task.timing.after, author)
            while ancestor.id != task.id and ancestor.timing.after:
                ancestor = self.get(ancestor.timing.after)
            if ancestor.id == task.id:
                raise Invalid("these tasks would run after each other without end")
        return parent.id

    def _write(self, task: Task, parent_id: int | None, old: Task | None) -> None:
        if old and (old.timing, old.paused) == (task.timing, task.paused):
            task = replace(task, next_due=old.next_due)
        elif not task.paused:
            task = replace(task, next_due=task.timing.first(self._clock()))
        self._database.change(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, 1)"
            " ON CONFLICT (id) DO UPDATE SET api_endpoint_id = ?3, endpoint_id = ?4, action = ?5,"
            " schedule = ?6, timezone = ?7, parent_id = ?8, login_id = ?9, error_email = ?10,"
            " iterations = ?11, paused = ?12, next_due = ?13",
            task.id or None,
            task.name,
            task.api.id if task.api else None,
            None if task.api else task.target.endpoint.id,
            None if task.api else task.target.action.to_json(),
            task.schedule,
            task.timezone,
            parent_id,
            task.login.id,
            task.error_email,
            json.dumps(task.iterations),
            task.paused,
            task.next_due and stamp(task.next_due),
        )

    def _where(self, condition: str, *values: object) -> list[Task]:
        rows = self._database.rows(f"{_TASKS} WHERE {condition} ORDER BY tasks.name", *values)
        return [self._loaded(row) for row in rows]

    def _loaded(self, row: sqlite3.Row) -> Task:
        api = self._apis.get(row["api"]) if row["api"] else None
        target = (
            api.target
            if api
            else Target(self._endpoints.by_id(row["endpoint_id"]), Action.from_json(row["action"]))
        )
        return Task(
            id=row["id"],
            name=row["name"],
            api=api,
            target=target,
            schedule=row["schedule"],
            timezone=row["timezone"],
            login=self._users.get(row["login"]),
            error_email=row["error_email"],
            iterations=json.loads(row["iterations"]),
            paused=bool(row["paused"]),
            next_due=row["next_due"] and datetime.fromisoformat(row["next_due"]),
        )


def _first_visible(tasks: list[Task], user: User | None) -> Task | None:
    return next((task for task in tasks if user is None or task.is_visible_to(user)), None)


def _iterations(fields: Fields) -> list[Document]:
    rows = fields.items("iterations")
    if len(rows) > MAX_ITERATIONS:
        raise Invalid(f"a task has at most {MAX_ITERATIONS:,}", "iterations")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Invalid('expected a table like { day = "2026-03-04" }', f"iterations.{number}")
        if len(set(map(str.lower, row))) < len(row):
            raise Invalid("a parameter is given twice", f"iterations.{number}")
    return [{name: _storable(value) for name, value in row.items() if value is not None} for row in rows]


def _storable(value: object, in_list: bool = False) -> object:
    """TOML's dates and numbers as text that JSON holds exactly, and that reads back as the same value."""
    if isinstance(value, list) and not in_list:
        return [_storable(item, in_list=True) for item in value]
    if isinstance(value, Mapping | list):
        raise Invalid("a value can't be a table, or a list of lists", "iterations")
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | float) else value
