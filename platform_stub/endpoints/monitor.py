"""Connection tests and picklists, on demand and at each endpoint's monitored frequency."""

import logging
from collections.abc import Awaitable, Hashable
from contextlib import suppress
from datetime import datetime
from functools import partial

from platform_stub.endpoints.cloud import Cloud
from platform_stub.endpoints.model import ONLINE, Endpoint
from platform_stub.endpoints.remote import Choice, Connectors
from platform_stub.endpoints.store import Endpoints
from platform_stub.errors import NotFound, StubError
from platform_stub.loops import Job
from platform_stub.signals import Signal
from platform_stub.storage.database import Database
from platform_stub.times import Clock, stamp

log = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self,
        database: Database,
        endpoints: Endpoints,
        cloud: Cloud,
        connectors: Connectors,
        clock: Clock,
        changed: Signal,
    ) -> None:
        self._database = database
        self._endpoints = endpoints
        self._cloud = cloud
        self._connectors = connectors
        self._clock = clock
        self._changed = changed

    async def test(self, endpoint: Endpoint, asker: str) -> str:
        """Why the connection failed, or nothing. It counts as a check, unless the endpoint is Offline."""
        if endpoint.on_cloud:
            return await self._record(endpoint, self._cloud.test(endpoint))
        request_id = self._connectors.ask_for_test(endpoint, asker)
        return await self._record(endpoint, self._connectors.success(request_id, self._connectors.patience))

    async def picklist(self, endpoint: Endpoint, asker: str) -> list[Choice]:
        if endpoint.on_cloud:
            return [Choice(name) for name in await self._cloud.picklist(endpoint)]
        return _of_source(await self._connectors.fetch_catalog(endpoint.workstation, asker), endpoint)

    def known_queries(self, endpoint: Endpoint) -> list[Choice]:
        """From the connector's last catalog, without asking it again."""
        return _of_source(self._connectors.known_catalog(endpoint.workstation) or [], endpoint)

    def jobs(self) -> dict[Hashable, Job]:
        """A watcher for each monitored endpoint. A change makes a new revision, and so a new watcher."""
        return {
            (endpoint.id, endpoint.revision): partial(self._watch, endpoint.id, endpoint.revision)
            for endpoint in self._endpoints.all()
            if endpoint.status == ONLINE and endpoint.monitored_frequency
        }

    async def _watch(self, endpoint_id: int, revision: int) -> None:
        with suppress(NotFound):  # deleted meanwhile
            # Read again after each sleep: a change can come just before this watcher is cancelled.
            while (endpoint := self._endpoints.by_id(endpoint_id)).revision == revision:
                due = endpoint.next_check
                if due and due > self._clock() and not endpoint.check_request_id:
                    await self._sleep_until(due)
                elif endpoint.on_cloud:
                    await self._record(endpoint, self._cloud.test(endpoint))
                else:
                    await self._check_through_connector(endpoint)

    async def _sleep_until(self, due: datetime) -> None:
        await self._changed.until(lambda: self._clock() >= due, due - self._clock(), self._clock)

    async def _check_through_connector(self, endpoint: Endpoint) -> None:
        """Keeps one request open, however long the connector is away. Its answer ends the Error at once."""
        connectors = self._connectors
        with self._database.transaction():
            request_id = endpoint.check_request_id or connectors.ask_for_test(endpoint, "monitor")
            self._update(endpoint, "check_request_id = ?", request_id)

        async def answer() -> None:
            if not await connectors.has_ended(request_id, connectors.patience):
                self._save(endpoint, connectors.silence(endpoint.workstation, connectors.patience))
            await connectors.success(request_id)

        await self._record(endpoint, answer())
        self._update(endpoint, "check_request_id = NULL")

    async def _record(self, endpoint: Endpoint, test: Awaitable[object]) -> str:
        cause = ""
        try:
            await test
        except StubError as error:
            cause = str(error)
        except Exception as error:
            log.exception("The check of %s broke", endpoint.path)
            cause = f"The check broke with {type(error).__name__}; see the stub's log."
        self._save(endpoint, cause)
        return cause

    def _save(self, endpoint: Endpoint, cause: str) -> None:
        if endpoint.status == ONLINE:
            self._update(endpoint, "checked_at = ?, check_error = ?", stamp(self._clock()), cause)
            self._changed.fire()

    def _update(self, endpoint: Endpoint, assignments: str, *values: object) -> None:
        sql = f"UPDATE endpoints SET {assignments} WHERE id = ? AND revision = ?"
        self._database.change(sql, *values, endpoint.id, endpoint.revision)


def _of_source(choices: list[Choice], endpoint: Endpoint) -> list[Choice]:
    return [
        choice for choice in choices if choice.source.lower() == endpoint.connection.get("source", "").lower()
    ]
