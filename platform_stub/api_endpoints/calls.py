"""What happens when a user calls an API endpoint, and the running of a target that tasks share."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from platform_stub.api_endpoints import tables
from platform_stub.api_endpoints.datasets import Dataset, Datasets, Slot
from platform_stub.api_endpoints.store import ApiEndpoint, ApiEndpoints
from platform_stub.auth.users import User
from platform_stub.endpoints.action import Action
from platform_stub.endpoints.cloud import Cloud
from platform_stub.endpoints.model import ERROR, SET_OFFLINE, Target
from platform_stub.endpoints.remote import Connectors
from platform_stub.errors import Conflict, Invalid, NotFound, SourceFailed, about

CALL_PATIENCE = timedelta(minutes=5)


@dataclass(frozen=True)
class Result:
    """What one set of parameters gave: CSV files, each with its header."""

    label: str
    paths: list[Path]
    row_count: int | None


class Calls:
    def __init__(self, apis: ApiEndpoints, datasets: Datasets, cloud: Cloud, connectors: Connectors) -> None:
        self._apis = apis
        self._datasets = datasets
        self._cloud = cloud
        self._connectors = connectors

    async def read(self, name: str, user: User, given: Mapping[str, object]) -> Dataset:
        api = self._apis.usable_by(name, user)
        if api.kind == "import":
            raise Invalid(f"{api.name} is an import. It has no data to give; post rows to it.")
        if api.kind == "snapshot":
            if given:
                raise Invalid(f"{api.name} is a snapshot, which takes no parameters.")
            if snapshot := self._datasets.find(Slot.snapshot(api)):
                return snapshot
            raise NotFound(f"{api.name} has no data yet. A run of its task fills it.")
        parameters = api.target.action.spell(given)
        slot = Slot.cache(api, user, parameters)
        return self._datasets.find(slot) or await self._run_now(api, user, parameters, slot)

    async def write(self, name: str, user: User, rows: Sequence[object]) -> int:
        api = self._apis.usable_by(name, user)
        if api.kind != "import":
            raise Invalid(f"{api.name} is a {api.kind}. Only an import takes rows.")
        batch = await asyncio.to_thread(_spelled, api.target.action, rows)
        _refuse_if_down(api.target)
        await self._cloud.write(api.target, batch, claim_commit=lambda: None)
        return len(batch)

    async def result(
        self,
        target: Target,
        parameters: str,
        request_id: int | None,
        drafts: ExitStack,
        label: str = "The result",
        within: timedelta | None = None,
    ) -> Result:
        """Waits for the request, or without one runs on CLOUD. The files last as long as `drafts`."""
        if request_id is None:
            path = drafts.enter_context(self._datasets.draft())
            return Result(label, [path], await self._cloud.read(target, parameters, path))
        request = await self._connectors.success(request_id, within)
        return Result(
            label, self._connectors.tables(request, target.action.text, parameters), request.row_count
        )

    async def joined(self, results: Sequence[Result], drafts: ExitStack) -> tuple[Path, int | None]:
        """One draft with all the rows, and their number if every result knows its own."""
        draft = drafts.enter_context(self._datasets.draft())
        parts = [(result.label, path) for result in results for path in result.paths]
        await asyncio.to_thread(tables.join, parts, draft)
        counts = [result.row_count for result in results]
        return draft, None if None in counts else sum(filter(None, counts))

    async def _run_now(self, api: ApiEndpoint, user: User, parameters: str, slot: Slot) -> Dataset:
        target, request_id = api.target, None
        _refuse_if_down(target)
        if not target.endpoint.on_cloud:
            request_id = self._connectors.ask(
                target.endpoint.workstation, target.action.text, parameters, user.name
            )
        with ExitStack() as drafts:
            result = await self.result(target, parameters, request_id, drafts, within=CALL_PATIENCE)
            draft, row_count = await self.joined([result], drafts)
            return self._datasets.publish(draft, slot, row_count)


def refuse_if_mismatched(target: Target) -> None:
    if target.action.key != target.endpoint.runs:
        raise Conflict(
            f"{target.endpoint.path} now runs a {target.endpoint.runs}, not a {target.action.key}. "
            "Change what is run on it."
        )


def _spelled(action: Action, rows: Sequence[object]) -> list[str]:
    batch = []
    for number, row in enumerate(rows, 1):
        with about(f"rows.{number}"):
            if not isinstance(row, Mapping):
                raise Invalid("expected an object with a value for each parameter")
            batch.append(action.spell(row))
    return batch


def _refuse_if_down(target: Target) -> None:
    refuse_if_mismatched(target)
    endpoint = target.endpoint
    if endpoint.actual_status in (ERROR, SET_OFFLINE):
        raise SourceFailed(
            f"The status of {endpoint.path} is {endpoint.actual_status}. {endpoint.check_error}".strip()
        )
