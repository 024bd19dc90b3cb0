"""The Access pages: API endpoints, who may use them, and their data."""

from urllib.parse import urlencode

from aiohttp import web

from platform_stub.api.data import read_data
from platform_stub.api_endpoints import tables
from platform_stub.api_endpoints.datasets import Slot
from platform_stub.console.forms import Form, as_lines
from platform_stub.console.pages import PREVIEW_ROWS, redirect, render
from platform_stub.documents import Document
from platform_stub.endpoints.action import UTC_ZONE, WHAT_KEYS, Action
from platform_stub.errors import Conflict, Invalid, StubError, about
from platform_stub.platform import Platform
from platform_stub.web.permissions import caller, for_everyone
from platform_stub.web.replies import PLATFORM

routes = web.RouteTableDef()
# Under /api/, so that an API endpoint may be called `new`.
_ONE = "/access/api/{name}"
routes.get(f"{_ONE}/data", allow_head=False)(read_data)
WHAT_ALIASES = dict.fromkeys(WHAT_KEYS, "what")


@routes.get("/access")
@for_everyone
async def list_page(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    apis = platform.api_endpoints.visible_to(caller(request))
    return render(request, "access", apis=[(api, platform.datasets.find(Slot.snapshot(api))) for api in apis])


@routes.get("/access/new")
@routes.post("/access/new")
@routes.get(f"{_ONE}/edit")
@routes.post(f"{_ONE}/edit")
async def form_page(request: web.Request) -> web.Response:
    platform = request.app[PLATFORM]
    old = platform.api_endpoints.get(request.match_info["name"]) if "name" in request.match_info else None
    if request.method == "POST":
        form = await Form.read(request)
        try:
            taken = (api.name for api in platform.api_endpoints.all())
            name = old.name if old else form.new_name(taken, "an API endpoint")
            document = {**form.pick("kind", "description"), "name": name, "access": form.all("access")}
            cache_for = form.get("cache_for") if form.get("kind") == "function" else ""
            saved = platform.api_endpoints.save(
                {**document, **target_from(form, platform), "cache_for": cache_for}
            )
            return redirect(request, f"/access/api/{saved.name}", f"Saved {saved.name}.")
        except StubError as error:
            form.refused(error, WHAT_ALIASES)
    else:
        form = Form(
            old.document() | action_fields(old.target.action)
            if old
            else {"kind": "function", **request.query}
        )
    accounts = [
        (user.name, user.name)
        for user in platform.users.all()
        if not user.admin or user.name in form.all("access")
    ]
    accounts += [(group.name, f"{group.name} (group)") for group in platform.groups.all()]
    return render(request, "api_form", form, old=old, endpoints=platform.endpoints.all(), accounts=accounts)


@routes.get(_ONE)
@routes.post(_ONE)
@for_everyone
async def detail_page(request: web.Request) -> web.Response:
    """A POST calls a function, or imports one row."""
    platform, user = request.app[PLATFORM], caller(request)
    api = platform.api_endpoints.usable_by(request.match_info["name"], user)
    form, dataset = Form(), platform.datasets.find(Slot.snapshot(api))
    given: dict[str, str] = {}
    if request.method == "POST":
        form = await Form.read(request)
        try:
            given = _values(form, api.target.action)
            if api.kind == "import":
                await platform.calls.write(api.name, user, [given])
                return redirect(request, request.path, "Imported 1 row.")
            dataset = await platform.calls.read(api.name, user, given)
        except StubError as error:
            form.refused(error)
    return render(
        request,
        "api",
        form,
        api=api,
        dataset=dataset,
        rows=tables.preview(dataset.path, PREVIEW_ROWS) if dataset else [],
        query=urlencode(given),
        tasks=[task for task in platform.tasks.visible_to(user) if task.api and task.api.id == api.id],
    )


@routes.post(f"{_ONE}/delete")
async def delete(request: web.Request) -> web.Response:
    apis = request.app[PLATFORM].api_endpoints
    api = apis.get(request.match_info["name"])
    try:
        apis.delete(api.name)
    except Conflict as error:
        return redirect(request, f"/access/api/{api.name}", str(error), "bad")
    return redirect(request, "/access", f"Deleted {api.name}.")


def action_fields(action: Action) -> Document:
    return {"what": action.text, "parameters": as_lines(action.types), "options": as_lines(action.options)}


def target_from(form: Form, platform: Platform) -> Document:
    with about("endpoint"):
        endpoint = platform.endpoints.get(form.get("endpoint"))
    options = form.lines("options") if endpoint.runs == "path" else {}
    return {
        "endpoint": endpoint.path,
        endpoint.runs: form.get("what"),
        "parameters": form.lines("parameters"),
        "options": options,
    }


def _values(form: Form, action: Action) -> dict[str, str]:
    """Checked one at a time, so that an error stands beside its field."""
    given = {}
    for parameter in action.parameters:
        field = f"value.{parameter.name}"
        with about(field):
            if text := form.get(field):
                parameter.type.read(text, UTC_ZONE)
                given[parameter.name] = text
            elif parameter.required:
                raise Invalid("it is required")
    return given
