"""Renders pages. Everything a template prints is escaped."""

import json
from datetime import datetime
from functools import cache
from typing import Any

import jinja2
from aiohttp import web

from connector.model.units import format_size
from platform_stub.console.forms import Form
from platform_stub.web.permissions import caller
from platform_stub.web.replies import PLATFORM

SESSION = web.RequestKey("form token", str)
NOTICES = web.AppKey("notices", dict[int, tuple[str, str]])
PREVIEW_ROWS = 20
_TONES = {
    "good": ("Success", "SUCCESS", "Available", "sent"),
    "bad": ("Rejected", "Failed", "FAILED", "Error", "Expired"),
    "busy": ("Accepted", "RUNNING", "sending"),
    "wait": ("Queued", "Cancelling", "READY", "Unknown", "Paused", "Expires soon"),
}


def render(
    request: web.Request, template: str, form: Form | None = None, status: int = 200, **values: Any
) -> web.Response:
    form = form or Form()
    user = caller(request) if SESSION in request else None
    # The script that keeps a page fresh must not use up a notice meant for the next page.
    is_refresh = "Live-Refresh" in request.headers
    text = (
        _environment()
        .get_template(f"{template}.html")
        .render(
            form=form,
            user=user,
            csrf=request.get(SESSION, ""),
            section=request.path.strip("/").partition("/")[0],
            is_live=request.method == "GET" and status == 200,
            notice=request.app[NOTICES].pop(user.id, None) if user and not is_refresh else None,
            faults_on=bool(request.app[PLATFORM].faults.describe()),
            status=status,
            **values,
        )
    )
    return web.Response(
        text=text, content_type="text/html", status=form.error.status if form.error else status
    )


def redirect(request: web.Request, path: str, notice: str = "", tone: str = "good") -> web.Response:
    """The next page shows the notice, once."""
    if notice:
        request.app[NOTICES][caller(request).id] = (tone, notice)
    return web.Response(status=303, headers={"Location": path})


def item_id(request: web.Request) -> int:
    """0 on the page for a new item."""
    return int(request.match_info.get("id", 0))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        when=_when, tone=_tone, size=format_size, pairs=_pairs, sentence=_sentence, words=_words
    )
    return environment


def _when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else "–"


def _tone(status: str) -> str:
    return next((tone for tone, statuses in _TONES.items() if status.partition(":")[0] in statuses), "plain")


def _pairs(parameters: str) -> str:
    """A JSON object as `name=value; …`, which is shorter. Anything else as it is."""
    try:
        values = json.loads(parameters, parse_float=str).items()
    except (ValueError, AttributeError, RecursionError):
        return parameters
    return "; ".join(
        f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}" for name, value in values
    )


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def _words(key: str) -> str:
    """`error_email` as `Error email`."""
    return key.replace("_", " ").replace(".", " ").capitalize()
