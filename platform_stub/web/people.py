"""The people's listener: the JSON API and the request object, for callers with a token."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.api import accounts, data, definitions, requests, tasks
from platform_stub.auth.users import ADMIN, User
from platform_stub.errors import Unauthorized
from platform_stub.platform import Platform
from platform_stub.web.permissions import admit
from platform_stub.web.replies import PLATFORM, errors_as_json

MAX_BODY = 32 * 1024 * 1024


def people_application(platform: Platform, command_token: str) -> web.Application:
    def token_owner(request: web.Request) -> User:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if secrets.compare_digest(token.encode(errors="replace"), command_token.encode()):
                return platform.users.get(request.headers.get("Act-As", ADMIN))
            if user := platform.tokens.owner(token, "api"):
                return user
        raise Unauthorized("Send `Authorization: Bearer TOKEN`. `platform-stub token` makes one.")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        admit(request, token_owner(request))
        return await handler(request)

    app = web.Application(middlewares=[errors_as_json, guard], client_max_size=MAX_BODY)
    app[PLATFORM] = platform
    for module in (accounts, data, definitions, requests, tasks):
        app.add_routes(module.routes)
    return app
