"""The Endpoints pages."""

from urllib.parse import urlencode

from aiohttp import web

from platform_stub.console.forms import Form, as_lines
from platform_stub.console.pages import item_id, redirect, render
from platform_stub.documents import Document
from platform_stub.endpoints.model import CLOUD, OFFLINE, ONLINE, Endpoint
from platform_stub.endpoints.remote import Choice
from platform_stub.endpoints.types import TYPES
from platform_stub.errors import Conflict, StubError
from platform_stub.web.permissions import caller
from platform_stub.web.replies import ID, PLATFORM

routes = web.RouteTableDef()


@routes.get("/endpoints")
async def tree_page(request: web.Request) -> web.Response:
    """Lists each folder once, with its depth, above what is in it."""
    rows: list[tuple[int, str | Endpoint]] = []
    listed: set[tuple[str, ...]] = set()
    for endpoint in request.app[PLATFORM].endpoints.all():
        folders = tuple(filter(None, endpoint.folder.split("/")))
        for depth, name in enumerate(folders):
            if folders[: depth + 1] not in listed:
                listed.add(folders[: depth + 1])
                rows.append((depth, name))
        rows.append((len(folders), endpoint))
    return render(request, "endpoints", rows=rows)


@routes.get("/endpoints/new")
@routes.post("/endpoints/new")
@routes.get(f"/endpoints/{ID}/edit")
@routes.post(f"/endpoints/{ID}/edit")
async def form_page(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    old = _endpoint(request) if item_id(request) else None
    if request.method == "POST":
        form = await Form.read(request)
        prefix = form.get("type") if form.get("workstation") == CLOUD else "connector"
        try:
            saved = platform.endpoints.save(_document(form), moved_from=old, must_be_new=old is None)
            return redirect(request, f"/endpoints/{saved.id}", f"Saved {saved.path}.")
        except StubError as error:
            names = ["source", *(setting.name for kind in TYPES.values() for setting in kind.settings)]
            form.refused(error, {f"connection.{name}": f"{prefix}.{name}" for name in names})
    elif old:
        prefix = old.type if old.on_cloud else "connector"
        form = Form(old.document() | {f"{prefix}.{name}": value for name, value in old.connection.items()})
    else:
        form = Form({"folder": "/", "type": next(iter(TYPES)), "workstation": CLOUD})
    known = [CLOUD, *platform.certificates.connector_names(), form.get("workstation")]
    return render(
        request,
        "endpoint_form",
        form,
        old=old,
        types=TYPES,
        workstations=list(dict.fromkeys(filter(None, known))),
        stored=[f"{old.type}.{name}" for name in platform.endpoints.secret_names(old)] if old else [],
    )


@routes.get(f"/endpoints/{ID}")
@routes.post(f"/endpoints/{ID}")
async def detail_page(request: web.Request) -> web.Response:
    """A POST fetches the picklist from the workstation."""
    platform, endpoint, form = request.app[PLATFORM], _endpoint(request), Form()
    choices = platform.monitor.known_queries(endpoint) or None
    if request.method == "POST":
        try:
            choices = await platform.monitor.picklist(endpoint, caller(request).name)
        except StubError as error:
            form.refused(error)
    return render(
        request,
        "endpoint",
        form,
        endpoint=endpoint,
        secrets=platform.endpoints.secret_names(endpoint),
        choices=choices and [(choice, _publish_link(endpoint, choice)) for choice in choices],
    )


@routes.post(f"/endpoints/{ID}/test")
async def test(request: web.Request) -> web.Response:
    page = f"/endpoints/{item_id(request)}"
    if cause := await request.app[PLATFORM].monitor.test(_endpoint(request), caller(request).name):
        return redirect(request, page, f"The test failed. {cause}", "bad")
    return redirect(request, page, "The connection works.")


@routes.post(f"/endpoints/{ID}/{{status:online|offline}}")
async def switch(request: web.Request) -> web.Response:
    status = ONLINE if request.match_info["status"] == "online" else OFFLINE
    request.app[PLATFORM].endpoints.set_status(_endpoint(request).path, status)
    return redirect(request, f"/endpoints/{item_id(request)}")


@routes.post(f"/endpoints/{ID}/delete")
async def delete(request: web.Request) -> web.Response:
    endpoint = _endpoint(request)
    try:
        request.app[PLATFORM].endpoints.delete(endpoint.path)
    except Conflict as error:
        return redirect(request, f"/endpoints/{endpoint.id}", str(error), "bad")
    return redirect(request, "/endpoints", f"Deleted {endpoint.path}.")


def _endpoint(request: web.Request) -> Endpoint:
    return request.app[PLATFORM].endpoints.by_id(item_id(request))


def _document(form: Form) -> Document:
    kind, connection = form.get("type"), {}
    if form.get("workstation") != CLOUD:
        connection["source"] = form.get("connector.source")
    elif kind in TYPES:
        for setting in TYPES[kind].settings:
            field = f"{kind}.{setting.name}"
            # An empty secret means that the stored one stays, unless its box is ticked.
            if form.raw(field) or field in form.all("forget"):
                connection[setting.name] = form.raw(field)
    keys = ("folder", "name", "description", "type", "workstation", "monitored_frequency")
    return {**form.pick(*keys), "connection": connection}


def _publish_link(endpoint: Endpoint, choice: Choice) -> str:
    """To a new API endpoint's form, filled in as far as the picklist can tell."""
    if endpoint.runs not in ("query", "statement"):
        return ""
    types = {parameter["name"]: parameter["type"] for parameter in choice.parameters}
    filled = {
        "endpoint": endpoint.path,
        "name": choice.name,
        "description": choice.description,
        "what": f"SELECT * FROM {choice.name}" if endpoint.on_cloud else choice.name,
        "parameters": as_lines(types),
    }
    return f"/access/new?{urlencode(filled)}"
