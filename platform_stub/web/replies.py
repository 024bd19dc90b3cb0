"""What both listeners share: the platform behind them, and JSON in and out."""

import dataclasses
import json
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from platform_stub.errors import Invalid, StubError
from platform_stub.platform import Platform
from platform_stub.signals import Signal
from platform_stub.times import stamp

PLATFORM = web.AppKey("platform", Platform)
ID = "{id:[0-9]{1,18}}"
MAX_WAIT = 60


def json_reply(value: object, status: int = 200) -> web.Response:
    return web.json_response(text=json.dumps(value, default=_jsonable), status=status)


def _jsonable(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return stamp(value) if isinstance(value, datetime) else str(value)


def download(path: Path, name: str) -> web.FileResponse:
    """Always an attachment: a connector's file must never be shown as one of our pages."""
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f'attachment; filename="{name}"',
    }
    return web.FileResponse(path, headers=headers)


async def wait_if_asked(request: web.Request, changed: Signal, is_done: Callable[[], bool]) -> None:
    """`?wait=SECONDS` holds the reply back until the thing has ended."""
    seconds = request.query.get("wait", "0")
    if not re.fullmatch(r"[0-9]{1,9}", seconds):
        raise Invalid("expected a number of seconds", "wait")
    await changed.until(is_done, timedelta(seconds=min(int(seconds), MAX_WAIT)))


def error_reply(status: int, message: str) -> web.Response:
    """In OData's form, which serves the JSON API as well."""
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return web.json_response(
        {"error": {"code": str(status), "message": message}}, status=status, headers=headers
    )


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StubError as error:
        return error_reply(error.status, str(error))
    except web.HTTPClientError as error:
        return error_reply(error.status, error.text or error.reason)


async def json_body(request: web.Request, fraction: Callable[[str], object] = Decimal) -> dict[str, Any]:
    try:
        body = json.loads(await request.read() or "{}", parse_float=fraction)
        # SQLite can't store half of a surrogate pair.
        json.dumps(body, ensure_ascii=False, default=str).encode()
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Invalid("The body must be a JSON object.")
    return body
