"""The Connectors page."""

from aiohttp import web

from platform_stub.auth.certificates import read_certificate
from platform_stub.console.forms import Form
from platform_stub.console.pages import redirect, render
from platform_stub.errors import Invalid, StubError
from platform_stub.requests.queue import DEFAULT_CONNECTOR
from platform_stub.web.replies import PLATFORM

routes = web.RouteTableDef()


@routes.get("/connectors")
@routes.post("/connectors")
async def page(request: web.Request) -> web.Response:
    platform, form = request.app[PLATFORM], Form({"connector": DEFAULT_CONNECTOR})
    if request.method == "POST":
        form, file = await Form.read(request), (await request.post()).get("certificate")
        try:
            if not isinstance(file, web.FileField):
                raise Invalid("choose the certificate's file", "certificate")
            entry = platform.certificates.register(read_certificate(file.file.read()), form.get("connector"))
            return redirect(request, "/connectors", f"Registered {entry.subject}.")
        except StubError as error:
            form.refused(error)
    return render(
        request,
        "connectors",
        form,
        registrations=platform.certificates.all(),
        last_polls=platform.last_polls,
        now=platform.clock(),
        address=platform.folder.address(),
        bad_rows=platform.importer.bad_rows(),
    )


@routes.post("/connectors/{fingerprint}/remove")
async def remove(request: web.Request) -> web.Response:
    request.app[PLATFORM].certificates.remove(request.match_info["fingerprint"])
    return redirect(request, "/connectors", "The certificate is removed, on open connections too.")
