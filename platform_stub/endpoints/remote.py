"""A connector as the workstation: everything travels as an ordinary request."""

import contextlib
import json
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from connector.model.units import format_duration
from platform_stub.api_endpoints import tables
from platform_stub.endpoints.model import Endpoint
from platform_stub.errors import Conflict, NotFound, SourceFailed
from platform_stub.requests.files import FileStore
from platform_stub.requests.queue import NewRequest, Request, RequestQueue
from platform_stub.times import Clock

TEST, CATALOG = "connector:test", "connector:catalog"
# Twice the agent's default poll interval: a healthy connector can take one to notice a request.
DEFAULT_PATIENCE = timedelta(minutes=2)
_MAX_CATALOG_ROWS = 100_000


@dataclass(frozen=True)
class Choice:
    """An entry of a picklist. Only a connector's queries have more than a name."""

    name: str
    source: str = ""
    description: str = ""
    parameters: list[dict[str, str]] = field(default_factory=list)


class Connectors:
    def __init__(self, queue: RequestQueue, files: FileStore, clock: Clock, patience: timedelta) -> None:
        self._queue = queue
        self._files = files
        self._clock = clock
        self.patience = patience

    def ask(self, connector: str, query: str, parameters: str, asker: str) -> int:
        return self._queue.add([NewRequest(query, parameters, connector=connector)], asker)[0]

    def ask_for_test(self, endpoint: Endpoint, asker: str) -> int:
        return self.ask(endpoint.workstation, TEST, json.dumps(endpoint.connection), asker)

    async def has_ended(self, request_id: int, within: timedelta | None = None) -> bool:
        queue = self._queue
        return await queue.changed.until(lambda: queue.get(request_id).is_final, within, self._clock)

    async def success(self, request_id: int, within: timedelta | None = None) -> Request:
        """Raises unless the request succeeds. One that takes too long is cancelled."""
        if not await self.has_ended(request_id, within) and within:
            self.withdraw(request_id)
            raise SourceFailed(self.silence(self._queue.get(request_id).connector, within))
        request = self._queue.get(request_id)
        if request.status != "Success":
            raise SourceFailed(request.message or request.status)
        return request

    def silence(self, connector: str, waited: timedelta) -> str:
        return f"The connector {connector!r} did not answer within {format_duration(waited.total_seconds())}."

    def withdraw(self, request_id: int) -> None:
        with contextlib.suppress(Conflict, NotFound):
            self._queue.cancel(request_id)

    def tables(self, request: Request, query: str, parameters: str) -> list[Path]:
        """The result as CSV files, provided that the request still is what was asked."""
        if (request.query, request.parameters) != (query, parameters):
            raise SourceFailed(f"Request {request.id} was edited, so its result is not what was asked for.")
        for name in request.result_files:
            if not tables.is_csv(name):
                raise SourceFailed(f"{name} is not CSV. Give the query `format = csv` on the connector.")
        return [self._files.result(request, name).path for name in self._files.result_names(request)]

    async def fetch_catalog(self, connector: str, asker: str) -> list[Choice]:
        return self._catalog(await self.success(self.ask(connector, CATALOG, "", asker), self.patience))

    def known_catalog(self, connector: str) -> list[Choice] | None:
        """The last catalog that the connector sent, without asking it again."""
        request = self._queue.latest_catalog(connector)
        with contextlib.suppress(NotFound, SourceFailed):
            return self._catalog(request) if request else None
        return None

    def _catalog(self, request: Request) -> list[Choice]:
        choices: dict[str, Choice] = {}
        for path in self.tables(request, CATALOG, request.parameters):
            header, *rows = tables.preview(path, _MAX_CATALOG_ROWS) or [[]]
            if "query" not in header:
                raise SourceFailed("The connector's catalog has no column `query`.")
            for row in rows:
                cell = dict.fromkeys(
                    ("source", "description", "parameter", "type", "required", "default"), ""
                )
                cell |= {column or "": value or "" for column, value in zip(header, row, strict=False)}
                name = cell.get("query", "")
                choice = choices.setdefault(name, Choice(name, cell["source"], cell["description"]))
                if cell["parameter"]:
                    details = {key: cell[key] for key in ("type", "required", "default")}
                    choice.parameters.append({"name": cell["parameter"], **details})
        return list(choices.values())
