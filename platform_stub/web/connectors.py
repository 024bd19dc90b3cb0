"""The connectors' listener: `/odata` and `/files`, behind mutual TLS and the fault switches."""

import asyncio
import hashlib
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any

from aiohttp import web

from platform_stub.odata import service
from platform_stub.platform import Platform
from platform_stub.web import uploads
from platform_stub.web.replies import error_reply, errors_as_json

MAX_HOLD = 300
_LOGIN_PAGE = "<!doctype html><title>Sign in</title><h1>Your session has expired</h1><p>Please sign in."


class ConnectorListener:
    def __init__(self, platform: Platform, hold: bool) -> None:
        self._platform = platform
        self._hold = hold

    def application(self) -> web.Application:
        app = web.Application(middlewares=[errors_as_json])
        app.router.add_get(service.ROUTE, self._read)
        app.router.add_post("/files/{handler}/{name}", self._upload)
        app.router.add_post("/files/{handler}", self._upload)  # a form carries the name itself
        return app

    async def _read(self, request: web.Request) -> web.Response:
        platform = self._platform
        connectors = self._authorise(request)
        if service.is_poll(request, platform.faults.model):
            platform.polls += 1
            platform.last_polls[_fingerprint(request)] = platform.clock()
        is_sweep = "'Accepted'" in request.query.get("$filter", "")
        hits = platform.faults.draw("polls", "sweeps") if is_sweep else platform.faults.draw("polls")
        return await self._with_faults(request, hits, lambda: self._answer(request, connectors))

    async def _answer(self, request: web.Request, connectors: Sequence[str]) -> web.Response:
        platform = self._platform
        if self._hold and await self._hold_poll(request, connectors):
            connectors = self._authorise(request)  # the certificate may have been removed meanwhile
        # Read before the rows, so that a request queued in between wakes the next poll.
        token = platform.queue.token(connectors)
        faults = platform.faults
        reply = service.read(
            request, platform.database, faults.model, connectors, lagging=faults.draw_stale_rows()
        )
        if self._hold:
            reply.headers["Queue-Token"] = token
        return reply

    async def _hold_poll(self, request: web.Request, connectors: Sequence[str]) -> bool:
        wanted = re.search(r"\bhold=([0-9]+(\.[0-9]+)?)", ",".join(request.headers.getall("Prefer", ())))
        if not wanted:
            return False
        queue, known = self._platform.queue, request.headers.get("Queue-Token")
        hold = timedelta(seconds=min(float(wanted[1]), MAX_HOLD))
        await queue.announced.until(lambda: queue.token(connectors) != known, hold)
        return True

    async def _upload(self, request: web.Request) -> web.Response:
        connectors = self._authorise(request)
        hits = self._platform.faults.draw("files", request.match_info["handler"])
        return await self._with_faults(
            request, hits, lambda: uploads.receive(request, self._platform, connectors, hits)
        )

    def _authorise(self, request: web.Request) -> Sequence[str]:
        return self._platform.certificates.authorise(_fingerprint(request))

    async def _with_faults(
        self, request: web.Request, hits: dict[str, Any], answer: Callable[[], Awaitable[web.Response]]
    ) -> web.Response:
        faults = self._platform.faults
        if "slow" in hits:
            await asyncio.sleep(hits["slow"])
        if "error" in hits or "login_page" in hits:
            await request.release()  # a client that is still sending wouldn't see the reply
            if "error" not in hits:
                return web.Response(text=_LOGIN_PAGE, content_type="text/html")
            reply = error_reply(int(hits["error"]), "This error is switched on in the stub's faults.")
            if faults.retry_after is not None:
                reply.headers["Retry-After"] = str(math.ceil(faults.retry_after))
            return reply
        reply = web.Response() if "drop_reply" in hits and request.method == "GET" else await answer()
        if "drop_reply" in hits and request.transport:
            request.transport.abort()
        return reply


def _fingerprint(request: web.Request) -> str:
    tls = request.get_extra_info("ssl_object")
    return hashlib.sha256(tls.getpeercert(binary_form=True) if tls else b"").hexdigest()
