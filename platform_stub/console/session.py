"""Logging in and out, and the checks that every console request passes."""

import asyncio
import hashlib
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.auth.users import User
from platform_stub.console.forms import Form
from platform_stub.console.pages import NOTICES, SESSION, redirect, render
from platform_stub.errors import Forbidden, StubError, Unauthorized
from platform_stub.web.permissions import admit, caller, for_everyone
from platform_stub.web.replies import PLATFORM

routes = web.RouteTableDef()


async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        if request.method not in ("GET", "HEAD"):
            _refuse_other_sites(request)
        if request.path == "/login" or request.path.startswith("/static/"):
            return await handler(request)
        token = request.cookies.get(_cookie_name(request), "")
        if (user := request.app[PLATFORM].tokens.owner(token, "session")) is None:
            return redirect(request, "/login")
        request[SESSION] = hashlib.sha256(f"form {token}".encode()).hexdigest()
        admit(request, user)
        if request.method not in ("GET", "HEAD"):
            sent = (await Form.read(request)).get("csrf")
            if not secrets.compare_digest(sent.encode(), request[SESSION].encode()):
                raise Forbidden("This form is out of date. Go back, load the page again, and send it anew.")
        return await handler(request)
    except StubError as error:
        return render(request, "error", status=error.status, message=str(error))
    except web.HTTPClientError as error:
        message = "There is no such page." if error.status == 404 else f"{error.reason}."
        return render(request, "error", status=error.status, message=message)


@routes.get("/")
@for_everyone
async def home(request: web.Request) -> web.Response:
    return redirect(request, "/requests" if caller(request).admin else "/access")


@routes.get("/login")
async def login_page(request: web.Request) -> web.Response:
    if "token" not in request.query:
        return render(request, "login")
    if user := request.app[PLATFORM].tokens.owner(request.query["token"], "link"):
        return logged_in(request, user, redirect(request, "/"))
    return render(request, "login", Form().refused(Unauthorized("That link has expired.")))


@routes.post("/login")
async def log_in(request: web.Request) -> web.Response:
    form = await Form.read(request)
    try:
        user = await asyncio.to_thread(
            request.app[PLATFORM].users.log_in, form.get("name"), form.raw("password")
        )
    except Unauthorized as error:
        return render(request, "login", form.refused(error))
    return logged_in(request, user, redirect(request, "/"))


@routes.post("/logout")
@for_everyone
async def log_out(request: web.Request) -> web.Response:
    request.app[PLATFORM].tokens.end_session(request.cookies[_cookie_name(request)])
    request.app[NOTICES].pop(caller(request).id, None)
    reply = redirect(request, "/login")
    reply.del_cookie(_cookie_name(request))
    return reply


def logged_in(request: web.Request, user: User, reply: web.Response) -> web.Response:
    token = request.app[PLATFORM].tokens.issue(user, "session")
    reply.set_cookie(_cookie_name(request), token, httponly=True, samesite="Lax", secure=request.secure)
    return reply


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between ports, and two stubs mustn't log each other out."""
    return f"stub-{hashlib.sha256(bytes(request.app[PLATFORM].folder.root)).hexdigest()[:8]}"


def _refuse_other_sites(request: web.Request) -> None:
    """The login form has no session to tie a token to, so the browser's word is checked as well."""
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != request.host:
        raise Forbidden("This form was sent from another site.")
