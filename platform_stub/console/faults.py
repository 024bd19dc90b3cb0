"""The Faults page."""

from aiohttp import web

from platform_stub.console.forms import Form
from platform_stub.console.pages import redirect, render
from platform_stub.documents import Document
from platform_stub.errors import Invalid, StubError
from platform_stub.times import parse_span
from platform_stub.web.replies import PLATFORM

routes = web.RouteTableDef()


@routes.get("/faults")
@routes.post("/faults")
async def page(request: web.Request) -> web.Response:
    faults, form = request.app[PLATFORM].faults, Form()
    if request.method == "POST":
        form = await Form.read(request)
        try:
            faults.set(_switches(form))
            return redirect(request, "/faults")
        except StubError as error:
            form.refused(error)
    state = faults.describe()
    return render(request, "faults", form, rules=state.pop("rules", []), switches=state)


@routes.post("/faults/off")
async def switch_off(request: web.Request) -> web.Response:
    faults, form = request.app[PLATFORM].faults, await Form.read(request)
    if name := form.get("name"):
        faults.set({name: None, "on": form.get("on") or None})
    else:
        faults.clear()
    return redirect(request, "/faults")


def _switches(form: Form) -> Document:
    """Only what was filled in, since switches add up."""
    switches: Document = {name: form.get(name) for name in ("on", "refuse_name", "dialect", "object_name")}
    switches |= {
        name: bool(form.get(name))
        for name in ("login_page", "drop_reply", "repeat_conflict", "strict_status")
    }
    switches["fields"] = form.lines("fields")
    switches = {name: value for name, value in switches.items() if value}
    for name in filter(form.get, ("import_lag", "slow", "retry_after")):
        switches[name] = parse_span(form.get(name), name).total_seconds()
    for name in filter(form.get, ("error", "page_size", "max_upload", "rate", "stale_rows")):
        try:
            switches[name] = (float if name in ("rate", "stale_rows") else int)(form.get(name))
        except ValueError:
            raise Invalid("expected a number", name) from None
    return switches
