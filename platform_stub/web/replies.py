"""What both listeners share: the platform behind them, and JSON in and out."""

import json
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.errors import Invalid, StubError
from platform_stub.platform import Platform

PLATFORM = web.AppKey("platform", Platform)


def error_reply(status: int, message: str) -> web.Response:
    """In OData's form, which serves the JSON API as well."""
    return web.json_response({"error": {"code": str(status), "message": message}}, status=status)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StubError as error:
        return error_reply(error.status, str(error))
    except web.HTTPClientError as error:
        return error_reply(error.status, error.text or error.reason)


async def json_body(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read())
        json.dumps(body, ensure_ascii=False).encode()  # SQLite can't store half of a surrogate pair
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Invalid("The body must be a JSON object.")
    return body
