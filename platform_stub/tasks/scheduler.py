"""Makes runs when they are due, starts them when they may go, and ends them. Each is one transaction."""

from collections import Counter
from datetime import datetime

from connector.model.errors import one_line
from platform_stub.api_endpoints.calls import refuse_if_mismatched
from platform_stub.endpoints.model import AVAILABLE
from platform_stub.endpoints.remote import Connectors
from platform_stub.errors import Conflict, StubError
from platform_stub.storage.database import Database
from platform_stub.tasks.mail import Mailbox
from platform_stub.tasks.model import Task
from platform_stub.tasks.runs import Ending, Iteration, Run, Runs
from platform_stub.tasks.schedule import checked_due
from platform_stub.tasks.store import Tasks
from platform_stub.times import Clock, stamp

WAITING_FOR_ENDPOINT = "waiting for endpoint"
# After a long outage, further missed runs are made as these finish. None is skipped.
MAX_BACKLOG = 100


class Scheduler:
    def __init__(
        self,
        database: Database,
        tasks: Tasks,
        runs: Runs,
        connectors: Connectors,
        mailbox: Mailbox,
        clock: Clock,
    ) -> None:
        self._database = database
        self._tasks = tasks
        self._runs = runs
        self._connectors = connectors
        self._mailbox = mailbox
        self._clock = clock

    def step(self) -> float | None:
        """Returns the seconds until the next task is due."""
        now = self._clock()
        with self._database.transaction():
            self._add_due_runs(now)
            self._start_ready_runs(now)
            next_due = self._database.value("SELECT min(next_due) FROM tasks WHERE next_due > ?", stamp(now))
        return (datetime.fromisoformat(next_due) - self._clock()).total_seconds() if next_due else None

    def run_by_hand(self, task: Task, due: datetime | None = None) -> Run:
        """It starts now, whatever its Due Date."""
        now = self._clock()
        with self._database.transaction():
            run_id = self._runs.add(task, checked_due(due or now, "due"), "hand")
            self._start_ready_runs(now)
            return self._runs.get(run_id)

    def cancel(self, run: Run) -> None:
        with self._database.transaction():
            if (run := self._runs.get(run.id)).committing and not run.is_final:
                raise Conflict(f"Run {run.id} is committing its import, and can no longer be cancelled.")
            self._end(run, "CANCELLED", "Cancelled by hand")

    def succeed(self, run: Run, message: str) -> None:
        with self._database.transaction():
            self._end(run, "SUCCESS", message)
            for row in self._database.rows(
                "SELECT id FROM tasks WHERE parent_id = ? AND NOT paused", run.task_id
            ):
                self._runs.add(self._tasks.by_id(row["id"]), run.due_at, "chain")

    def fail(self, run: Run, cause: str) -> None:
        cause = one_line(cause)
        with self._database.transaction():
            self._end(run, "FAILED", cause)
            task = self._tasks.by_id(run.task_id)
            if task.error_email:
                body = (
                    f"Task:      {task.name}\nRun:       {run.id}\n"
                    f"Due:       {run.due_at.astimezone(task.zone):%Y-%m-%d %H:%M:%S %Z}\n"
                    f"Endpoint:  {task.target.endpoint.path}\n\n{cause}\n"
                )
                self._mailbox.post(task.error_email, f"Task {task.name} failed", body)

    def _end(self, run: Run, state: Ending, message: str) -> None:
        self._runs.finish(run, state, message)
        for iteration in self._runs.iterations(run) if state != "SUCCESS" else ():
            if iteration.request_id:
                self._connectors.withdraw(iteration.request_id)

    def _add_due_runs(self, now: datetime) -> None:
        backlog = Counter(run.task_id for run in self._runs.unfinished())
        for task in self._tasks.due(now):
            due, timing = task.next_due, task.timing
            while due and due <= now and backlog[task.id] < MAX_BACKLOG:
                self._runs.add(task, due, "schedule")
                due = timing.following(due)
                backlog[task.id] += 1
            if due != task.next_due:
                self._database.change(
                    "UPDATE tasks SET next_due = ? WHERE id = ?", due and stamp(due), task.id
                )

    def _start_ready_runs(self, now: datetime) -> None:
        runs = self._runs.unfinished()
        tasks = {task_id: self._tasks.by_id(task_id) for task_id in {run.task_id for run in runs}}
        busy = {_lane(tasks[run.task_id]) for run in runs if run.state == "RUNNING"}
        for run in runs:
            task = tasks[run.task_id]
            if run.state != "READY":
                continue
            if task.target.endpoint.actual_status != AVAILABLE:
                self._runs.hold(run, WAITING_FOR_ENDPOINT)
            elif task.paused and run.cause != "hand":
                self._runs.hold(run, "the task is paused")
            elif _lane(task) in busy:
                self._runs.hold(run, "waiting for an earlier run")
            else:
                busy.add(_lane(task))
                self._start(run, task, now)

    def _start(self, run: Run, task: Task, now: datetime) -> None:
        """The run's requests are queued with its start, so a kill leaves both or neither."""
        endpoint, query = task.target.endpoint, task.target.action.text
        try:
            self._tasks.check_permission(task.api, task.login)
            refuse_if_mismatched(task.target)
            evaluated = task.evaluate(run.due_at, now)
        except StubError as error:
            self.fail(run, str(error))
            return
        iterations = [
            Iteration(
                number,
                values,
                None
                if endpoint.on_cloud
                else self._connectors.ask(endpoint.workstation, query, values, task.login.name),
            )
            for number, values in enumerate(evaluated, 1)
        ]
        self._runs.start(run, task, now, iterations)


def _lane(task: Task) -> tuple[str, int]:
    """Runs in one lane go one at a time. A connector keeps its own order; on CLOUD we must."""
    endpoint = task.target.endpoint
    return ("endpoint", endpoint.id) if endpoint.on_cloud else ("task", task.id)
