"""The form for a task, and the preview that follows what is typed into it."""

import contextlib
from dataclasses import dataclass, field
from functools import cache
from zoneinfo import available_timezones

from aiohttp import web

from connector.formulas import Context
from connector.model.parameters import Parameter
from connector.model.times import parse_zone
from platform_stub.api_endpoints.store import ApiEndpoint
from platform_stub.console import grid
from platform_stub.console.access import WHAT_ALIASES, action_fields, target_from
from platform_stub.console.forms import Form
from platform_stub.console.pages import item_id, redirect, render
from platform_stub.endpoints.action import UTC_ZONE, declared, read_types
from platform_stub.endpoints.model import Endpoint
from platform_stub.errors import Invalid, StubError, about
from platform_stub.tasks.model import Task
from platform_stub.tasks.schedule import TaskSchedule
from platform_stub.web.permissions import caller, for_everyone
from platform_stub.web.replies import ID, PLATFORM, json_reply

routes = web.RouteTableDef()
NEXT_TIMES = 4


@dataclass
class Draft:
    """A task as far as the form describes one. It may still be full of mistakes."""

    api: ApiEndpoint | None
    endpoint: Endpoint
    parameters: list[Parameter] = field(default_factory=list)
    timing: str = ""
    timing_error: str = ""
    cells: list[list[grid.Cell]] = field(default_factory=list)


@routes.get("/tasks/new")
@routes.post("/tasks/new")
@routes.get(f"/tasks/{ID}/edit")
@routes.post(f"/tasks/{ID}/edit")
@for_everyone
async def form_page(request: web.Request) -> web.Response:
    platform, user = request.app[PLATFORM], caller(request)
    old = platform.tasks.by_id(item_id(request), user) if item_id(request) else None
    form = await Form.read(request) if request.method == "POST" else _first_form(request, old)
    if not (form.get("api_endpoint") or form.get("endpoint")):
        endpoints = platform.endpoints.all() if user.admin else []
        return render(
            request, "task_target", apis=platform.api_endpoints.visible_to(user), endpoints=endpoints
        )
    draft = _draft(request, form)
    if request.method == "POST" and not form.get("update"):
        try:
            saved = _save(request, form, draft, old)
            return redirect(request, f"/tasks/{saved.id}", f"Saved {saved.name}.")
        except StubError as error:
            form.refused(error, WHAT_ALIASES)
    return render(
        request,
        "task_form",
        form,
        old=old,
        draft=draft,
        blank_row=[grid.Cell()] * len(draft.parameters),
        logins=[account.name for account in platform.users.all()] if user.admin else [user.name],
        zones=_zones(),
    )


@routes.post("/tasks/preview")
@for_everyone
async def preview(request: web.Request) -> web.Response:
    draft = _draft(request, await Form.read(request))
    return json_reply({"timing": draft.timing, "timing_error": draft.timing_error, "cells": draft.cells})


@cache  # listing them opens every zone's file
def _zones() -> list[str]:
    return sorted(available_timezones() - {"localtime"})


def _first_form(request: web.Request, old: Task | None) -> Form:
    if old is None:
        return Form({"timezone": "UTC", "login": caller(request).name, **request.query})
    action = old.target.action
    cells = grid.fields_from(old.iterations, action.parameters)
    return Form({**old.document(), **action_fields(action), **cells, "id": old.id})


def _draft(request: web.Request, form: Form) -> Draft:
    platform, user = request.app[PLATFORM], caller(request)
    if name := form.get("api_endpoint"):
        api = platform.api_endpoints.usable_by(name, user)
        draft = Draft(api, api.target.endpoint, api.target.action.parameters)
    else:
        platform.tasks.check_permission(None, user)
        draft = Draft(None, platform.endpoints.get(form.get("endpoint")))
        with contextlib.suppress(StubError):  # saving says what is wrong with them
            draft.parameters = declared(read_types(form.lines("parameters")))
    now, zone = platform.clock(), UTC_ZONE
    due = now
    try:
        with about("timezone"):
            zone = parse_zone(form.get("timezone") or "UTC")
        timing = TaskSchedule.parse(form.get("schedule"), zone)
        times = timing.upcoming(now, NEXT_TIMES)
        due = times[0] if times else now
        listed = " · ".join(
            f"{time.astimezone(zone):%a %d %b %Y, %H:%M:%S %Z}".replace(":00 ", " ") for time in times
        )
        draft.timing = (
            f"Next: {listed}"
            if times
            else f"Runs when {timing.after} succeeds."
            if timing.after
            else "Runs only by hand."
        )
    except Invalid as error:
        draft.timing_error = error.problem
    context = Context(
        zone, due, due, form.get("name"), draft.endpoint.name, form.get("id") or 0, draft.endpoint.id
    )
    draft.cells = grid.evaluate(form, draft.parameters, context)
    return draft


def _save(request: web.Request, form: Form, draft: Draft, old: Task | None) -> Task:
    platform = request.app[PLATFORM]
    name = old.name if old else form.new_name((task.name for task in platform.tasks.all()), "a task")
    document = {
        "name": name,
        **form.pick("schedule", "timezone", "login", "error_email"),
        **({"api_endpoint": draft.api.name} if draft.api else target_from(form, platform)),
        "iterations": grid.iterations_from(form, draft.parameters, old.iterations if old else []),
    }
    return platform.tasks.save(document, caller(request))
