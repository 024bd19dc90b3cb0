"""Carries out running runs. All it needs is in the database, so after a restart it simply goes on."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from platform_stub.api_endpoints.calls import Calls, Result
from platform_stub.api_endpoints.datasets import Datasets, Slot
from platform_stub.api_endpoints.store import ApiEndpoint
from platform_stub.endpoints.cloud import Cloud
from platform_stub.endpoints.remote import Connectors
from platform_stub.errors import Conflict, NotFound, SourceFailed, StubError
from platform_stub.loops import Job
from platform_stub.storage.database import Database
from platform_stub.tasks.model import Task
from platform_stub.tasks.runs import Iteration, Run, Runs
from platform_stub.tasks.scheduler import Scheduler
from platform_stub.tasks.store import Tasks

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        database: Database,
        tasks: Tasks,
        runs: Runs,
        scheduler: Scheduler,
        calls: Calls,
        datasets: Datasets,
        cloud: Cloud,
        connectors: Connectors,
    ) -> None:
        self._database = database
        self._tasks = tasks
        self._runs = runs
        self._scheduler = scheduler
        self._calls = calls
        self._datasets = datasets
        self._cloud = cloud
        self._connectors = connectors

    def jobs(self) -> dict[Hashable, Job]:
        running = [run for run in self._runs.unfinished() if run.state == "RUNNING"]
        return {run.id: partial(self._carry_out, run) for run in running}

    async def _carry_out(self, run: Run) -> None:
        try:
            task = self._unchanged_task(run)
            if task.target.kind == "import":
                await self._import(run, task)
            elif task.api and task.target.kind == "snapshot":
                await self._snapshot(run, task, task.api)
            else:
                await self._each_on_its_own(run, task)
            return
        except (StubError, OSError) as error:
            cause = str(error)
        except Exception as error:
            log.exception("Run %s of %s broke", run.id, run.task)
            cause = f"The run broke with {type(error).__name__}; see the stub's log."
        with suppress(Conflict):  # cancelled meanwhile
            self._scheduler.fail(run, cause)

    async def _import(self, run: Run, task: Task) -> None:
        # Two databases can't commit as one. A batch that may have gone in is never sent again.
        if run.committing:
            raise Conflict("The stub stopped while this batch was being committed. Check whether it arrived.")
        batch = [iteration.parameters for iteration in self._runs.iterations(run)]
        await self._cloud.write(task.target, batch, partial(self._runs.claim_commit, run))
        self._scheduler.succeed(run, f"Imported {_counted(len(batch), 'row')}")

    async def _snapshot(self, run: Run, task: Task, api: ApiEndpoint) -> None:
        with ExitStack() as drafts:
            results = []
            for iteration in self._runs.iterations(run):
                with _blaming(iteration):
                    results.append(await self._result(task, iteration, drafts))
            draft, row_count = await self._calls.joined(results, drafts)
            with self._database.transaction():
                self._unchanged_task(run)
                rows = "The rows" if row_count is None else _counted(row_count, "row")
                self._scheduler.succeed(run, f"{rows} from {_counted(len(results), 'iteration')}")
                self._datasets.publish(draft, Slot.snapshot(api), row_count)

    async def _each_on_its_own(self, run: Run, task: Task) -> None:
        """These iterations don't depend on each other, so one that fails stops no other."""
        iterations, failures = self._runs.iterations(run), []
        for iteration in iterations:
            try:
                with _blaming(iteration):
                    await self._keep(run, task, iteration)
            except SourceFailed as error:
                failures.append(str(error))
        if failures:
            others = f"{len(failures)} of {len(iterations)} iterations failed. " if len(failures) > 1 else ""
            raise SourceFailed(others + failures[0])
        self._scheduler.succeed(run, f"{_counted(len(iterations), 'iteration')} done")

    async def _keep(self, run: Run, task: Task, iteration: Iteration) -> None:
        if task.api is None and iteration.request_id:
            await self._connectors.success(iteration.request_id)  # its files stay with the request
            return
        if task.api:
            slot = Slot.cache(task.api, task.login, iteration.parameters)
        else:
            slot = Slot.output(run.id, iteration.number)
        with ExitStack() as drafts:
            draft, row_count = await self._calls.joined([await self._result(task, iteration, drafts)], drafts)
            self._datasets.publish(draft, slot, row_count)

    async def _result(self, task: Task, iteration: Iteration, drafts: ExitStack) -> Result:
        label = f"Iteration {iteration.number}"
        return await self._calls.result(
            task.target, iteration.parameters, iteration.request_id, drafts, label
        )

    def _unchanged_task(self, run: Run) -> Task:
        task = self._tasks.by_id(run.task_id)
        if (task.target.fingerprint, task.login.name) != (run.target, run.login):
            raise Conflict("The task's target or login was changed while it ran. Run it again.")
        return task


@contextmanager
def _blaming(iteration: Iteration) -> Iterator[None]:
    try:
        yield
    except (SourceFailed, NotFound) as error:
        raise SourceFailed(f"Iteration {iteration.number} {iteration.parameters[:200]}: {error}") from None


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
