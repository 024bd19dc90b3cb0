"""The Requests pages."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from aiohttp import web

from platform_stub.api.requests import download_result
from platform_stub.api_endpoints import tables
from platform_stub.console.forms import Form
from platform_stub.console.pages import PREVIEW_ROWS, item_id, redirect, render
from platform_stub.endpoints.remote import CATALOG
from platform_stub.errors import Conflict, Invalid, NotFound, StubError
from platform_stub.platform import Platform
from platform_stub.requests.queue import DEFAULT_CONNECTOR, FINAL, OPEN, NewRequest, Request
from platform_stub.times import parse_moment
from platform_stub.web.permissions import caller
from platform_stub.web.replies import ID, PLATFORM

routes = web.RouteTableDef()
routes.get(f"/requests/{ID}/files/{{name}}")(download_result)
PAGE_SIZE = 50


@dataclass(frozen=True)
class Event:
    at: datetime
    what: str
    detail: str = ""
    remark: str = ""


@routes.get("/requests")
async def list_page(request: web.Request) -> web.Response:
    platform, form = request.app[PLATFORM], Form(request.query)
    filters = form.pick("status", "connector", "text")
    before = int(form.get("before")[:18]) if form.get("before").isdecimal() else None
    found = platform.queue.search(
        **filters, with_checks=bool(form.get("checks")), before=before, limit=PAGE_SIZE + 1
    )
    older = urlencode({**request.query, "before": found[PAGE_SIZE - 1].id}) if len(found) > PAGE_SIZE else ""
    return render(
        request,
        "requests",
        form,
        requests=found[:PAGE_SIZE],
        older=older,
        is_filtered=any(filters.values()) or before is not None,
        statuses=OPEN + FINAL,
        connectors=platform.certificates.connector_names(),
    )


@routes.get("/requests/new")
@routes.post("/requests/new")
async def new_page(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    form = await Form.read(request) if request.method == "POST" else Form(request.query)
    connectors = platform.certificates.connector_names() or [DEFAULT_CONNECTOR]
    connector = form.get("connector") or connectors[0]
    catalog = platform.connectors.known_catalog(connector)
    chosen = next((choice for choice in catalog or () if choice.name == form.get("chosen")), None)
    if request.method == "POST":
        try:
            values = {}
            for parameter in chosen.parameters if chosen else ():
                field = f"value.{parameter['name']}"
                if form.get(field):
                    values[parameter["name"]] = form.get(field)
                elif parameter["required"] == "t":
                    raise Invalid("it is required", field)
            if not (query := chosen.name if chosen else form.get("query")):
                raise Invalid("it is required", "query")
            at = parse_moment(form.get("at"), platform.clock(), "at") if form.get("at") else None
            new = NewRequest(query, values or form.get("parameters"), at, connector)
            return redirect(request, f"/requests/{platform.queue.add([new], caller(request).name)[0]}")
        except StubError as error:
            form.refused(error)
    return render(
        request,
        "request_new",
        form,
        connectors=connectors,
        connector=connector,
        catalog=catalog,
        chosen=chosen,
    )


@routes.post("/requests/catalog")
async def ask_for_catalog(request: web.Request) -> web.Response:
    connector = (await Form.read(request)).get("connector")
    request.app[PLATFORM].connectors.ask(connector, CATALOG, "", caller(request).name)
    notice = f"Asked {connector} for its queries. They appear here after its next poll."
    return redirect(request, f"/requests/new?{urlencode({'connector': connector})}", notice)


@routes.get(f"/requests/{ID}")
async def detail_page(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    found = platform.queue.get(item_id(request))
    files = {}
    names = platform.files.result_names(found)
    for name in names:
        with contextlib.suppress(NotFound):
            files[name] = platform.files.result(found, name)
    table = next((file for file in files.values() if tables.is_csv(file.name)), None)
    rows = tables.preview(table.path, PREVIEW_ROWS) if table else []
    return render(
        request, "request", item=found, events=_timeline(platform, found), names=names, files=files, rows=rows
    )


@routes.post(f"/requests/{ID}/{{action:cancel|requeue}}")
async def act(request: web.Request) -> web.Response:
    queue, page = request.app[PLATFORM].queue, f"/requests/{item_id(request)}"
    try:
        (queue.cancel if request.match_info["action"] == "cancel" else queue.requeue)(item_id(request))
    except Conflict as error:
        return redirect(request, page, str(error), "bad")
    return redirect(request, page)


def _timeline(platform: Platform, request: Request) -> list[Event]:
    events = [Event(request.created_at, "Queued", f"by {request.created_by}")]
    events += [Event(at, action) for at, action, _ in platform.queue.changes(request.id)]
    for row in platform.importer.rows(request.id):
        remark = {"applied": "", "waiting": "Not imported yet"}.get(row.outcome, f"Not applied: {row.reason}")
        events.append(Event(datetime.fromtimestamp(row.received_at, UTC), row.status, row.message, remark))
    return sorted(events, key=lambda event: event.at)
