"""The people's listener."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.errors import Unauthorized
from platform_stub.platform import Platform
from platform_stub.web.replies import PLATFORM, errors_as_json


def people_application(platform: Platform, command_token: str) -> web.Application:
    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not secrets.compare_digest(request.headers.get("Authorization", ""), f"Bearer {command_token}"):
            raise Unauthorized("Log in.")
        return await handler(request)

    app = web.Application(middlewares=[errors_as_json, authenticate])
    app[PLATFORM] = platform
    return app
