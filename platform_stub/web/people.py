"""The people's listener. The JSON API takes tokens only and the console takes sessions only."""

import re
import secrets
from pathlib import Path
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub import api, console
from platform_stub.auth.users import ADMIN, User
from platform_stub.console import session
from platform_stub.console.pages import NOTICES
from platform_stub.errors import Unauthorized
from platform_stub.platform import Platform
from platform_stub.web.permissions import admit
from platform_stub.web.replies import PLATFORM, errors_as_json

MAX_BODY = 32 * 1024 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def people_application(platform: Platform, command_token: str) -> web.Application:
    def token_owner(request: web.Request) -> User:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if secrets.compare_digest(token.encode(errors="replace"), command_token.encode()):
                return platform.users.get(unquote(request.headers.get("Act-As", ADMIN)))
            if user := platform.tokens.owner(token, "api"):
                return user
        raise Unauthorized("Send `Authorization: Bearer TOKEN`. `platform-stub token` makes one.")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not re.match("/(api|odata)(/|$)", request.path):
            return await session.guard(request, handler)
        admit(request, token_owner(request))
        return await handler(request)

    app = web.Application(middlewares=[errors_as_json, guard], client_max_size=MAX_BODY)
    app[PLATFORM], app[NOTICES] = platform, {}
    app.on_response_prepare.append(_add_headers)
    for routes in (*api.ROUTES, *console.ROUTES):
        app.add_routes(routes)
    app.router.add_static("/static", Path(console.__file__).parent / "static")
    return app


async def _add_headers(_request: web.Request, reply: web.StreamResponse) -> None:
    reply.headers.update(_HEADERS)
