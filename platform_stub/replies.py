"""Errors as JSON, for both listeners."""

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.errors import StubError


def error_reply(status: int, message: str) -> web.Response:
    """In OData's form, which serves the JSON API as well."""
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    body = {"error": {"code": str(status), "message": message}}
    return web.json_response(body, status=status, headers=headers)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StubError as error:
        return error_reply(error.status, str(error))
    except web.HTTPClientError as error:
        return error_reply(error.status, error.text or error.reason)
