"""Dispatch: starts jobs in order, and records how they end."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from connector.agent.admission import Gate, Hold, Run
from connector.agent.planning import find_query, plan_job
from connector.config.model import Configuration
from connector.core.errors import InputError
from connector.core.jobs import BUILT_IN_QUERIES, Job, Mark
from connector.core.parameters import canonical
from connector.core.times import Clock, Instant
from connector.core.units import format_duration
from connector.journal.store import Journal
from connector.results.spool import Result
from connector.runner.pool import Ending, Workers
from connector.runner.task import Failure, Fault, Query, Task
from connector.support.health import Health
from connector.support.logs import log_job

_TIMED_OUT, _CANCELLED, _SHUTDOWN = "timed out", "cancelled", "shutdown"
_LONGEST_RETRY_DELAY = 3600.0
# The wall clock can jump, so even a far-off job is looked at again this often.
_LONGEST_SLEEP = 5.0
_DECISIONS_IN_A_COMMIT = 200


class Dispatcher:
    def __init__(
        self, config: Configuration, journal: Journal, workers: Workers, health: Health, clock: Clock
    ) -> None:
        self._config, self._journal, self._workers = config, journal, workers
        self._health, self._clock = health, clock
        self._gate = Gate(config, journal)
        self._ended: list[tuple[Run, Ending]] = []  # kept until they are committed, as on a full disk
        self._claiming = False
        self.runs: dict[str, Run] = {}
        self.holds: dict[str, Hold] = {}
        self.starting = True
        self.interrupting = False
        self.observe_lateness: Callable[[float], None] = lambda seconds: None
        self.observe_duration: Callable[[float], None] = lambda seconds: None

    @property
    def busy(self) -> bool:
        return bool(self._claiming or self.runs or self._ended)

    @property
    def waits_for_delivery(self) -> bool:
        return any(hold.on_delivery for hold in self.holds.values())

    def step(self) -> float:
        """Returns the seconds until it has something to do, unless a worker or a bell comes first."""
        for token, ending in self._workers.collect():
            self._ended.append((self.runs[token], ending))
            self.observe_duration(self._clock.monotonic() - self.runs.pop(token).started)
        self._stop_unwanted()
        self._claiming = self.starting  # so that a shutdown waits for a job that is claimed just now
        with self._journal.together():
            unsaved = [run for run, ending in self._ended if not self._record(run, ending)]
            claimed, more = self._claim_what_is_free()
        for run in claimed:
            self.runs[run.task.run] = run
            self._workers.start(run.task)
            log_job(run.job.id, f"Running {run.job.query}, attempt {run.job.attempts + 1}.")
            if run.job.attempts == 0 and run.job.unreachable_since is None:
                self.observe_lateness(self._clock.now() - self._ready_at(run.job))
        self._ended, self._claiming = [], False
        for run in unsaved:
            self._journal.spool.remove_run(run.task.run)
        return 0 if more else self._seconds_to_wait()

    def _seconds_to_wait(self) -> float:
        now, monotonic = self._clock.now(), self._clock.monotonic()
        waits = [hold.until - now for hold in self.holds.values() if hold.until]
        waits += [
            run.started + run.task.query.timeout - monotonic for run in self.runs.values() if not run.stopping
        ]
        return max(0.001, min([_LONGEST_SLEEP, *waits]))

    @staticmethod
    def _ready_at(job: Job) -> float:
        return max(Instant.from_key(job.due).seconds, job.admitted_at)

    def _stop_unwanted(self) -> None:
        wanted = self._journal.jobs.running() if self.runs else set()
        for token, run in self.runs.items():
            if run.stopping:
                continue
            if run.job.number not in wanted:
                run.stopping = _CANCELLED
            elif self._clock.monotonic() - run.started >= run.task.query.timeout:
                run.stopping = _TIMED_OUT
            elif self.interrupting:
                run.stopping = _SHUTDOWN
            if run.stopping:
                self._workers.stop(token)

    def _claim_what_is_free(self) -> tuple[list[Run], bool]:
        """The runs to start, and whether there may be more."""
        claimed: list[Run] = []
        for _ in range(_DECISIONS_IN_A_COMMIT):
            if not self._claiming or (job := self._next_job([*self.runs.values(), *claimed])) is None:
                return claimed, False
            try:
                claimed.append(self._claim(job))
            except InputError as error:
                self._fail(job, "waiting", str(error))
        return claimed, True

    def _next_job(self, runs: list[Run]) -> Job | None:
        now, holds = self._clock.now(), {}
        now_key = Instant.at(now).key
        for job in self._journal.jobs.first_in_each_query():
            query: Query | None = None
            with suppress(InputError):
                query = find_query(self._config.items, job.query, not job.local)
            if (hold := self._gate.hold(job, query, runs, now, now_key)) is None:
                return job
            holds[job.query] = hold
        self.holds = holds
        return None

    def _claim(self, job: Job) -> Run:
        plan = plan_job(self._config, job, self._clock.now())
        query, mark, mark_parameters = plan.query, Mark(), ""
        if job.attempts >= query.attempts:
            raise InputError(f"all {job.attempts} attempts are used. In the last, {job.message}")
        if query.incremental or (plan.source and plan.source.type not in ("sql", "rest") and not plan.answer):
            # A folder's file goes once, whichever parameters find it.
            mark_parameters = canonical(plan.values) if query.incremental else ""
            mark = self._journal.marks.current(job.query, mark_parameters)
        time = job.due[:19].replace("-", "").replace(":", "") + "Z"
        stem = query.file_name.format(query=query.name, id=job.id[:60], time=time)
        task = Task(
            os.urandom(16).hex(),
            query,
            plan.source,
            plan.values,
            stem,
            self._journal.spool,
            mark,
            plan.answer,
        )
        self._journal.jobs.claim(job.number)
        return Run(job, task, self._gate.handler(query), mark_parameters, self._clock.monotonic())

    def _record(self, run: Run, ending: Ending) -> bool:
        """Returns whether the run's files are now the journal's."""
        job, query = run.job, run.task.query
        unreachable = isinstance(ending, Failure) and ending.fault is Fault.UNREACHABLE
        if query.source and not (unreachable or run.stopping):
            self._gate.source_answered(query.source)
            self._health.succeeded(f"Reaching source {query.source}")
        if isinstance(ending, Result):
            saved = self._journal.outbox.finish(job, ending, run.handler, run.mark_parameters)
            if saved and not ending.files:
                log_job(job.id, f"Success: {ending.summary}.")
            return saved
        if run.stopping == _TIMED_OUT:
            limit = format_duration(query.timeout)
            self._fail(
                job, "running", f"the query timed out after {limit}. Ask for less, or raise its timeout."
            )
        elif run.stopping == _SHUTDOWN:
            self._journal.jobs.postpone(
                job.number, "the agent was shut down while the query ran.", counts=False
            )
            log_job(job.id, "Stopped for the shutdown. It runs at the next start.")
        elif not run.stopping:
            self._record_failure(run, ending)
        return False

    def _record_failure(self, run: Run, failure: Failure) -> None:
        job, query, source, now = run.job, run.task.query, run.task.source, self._clock.now()
        attempt, cause = job.attempts + 1, failure.message
        if failure.fault is Fault.UNREACHABLE and source and query.name not in BUILT_IN_QUERIES:
            self._health.failed(f"Reaching source {source.name}", cause, job.id)
            began = self._gate.source_failed(source.name, cause, now, source.wait)
            since = job.unreachable_since or max(began, self._ready_at(job))
            if now - since < source.wait:
                self._journal.jobs.postpone(job.number, cause, counts=False, unreachable_since=since)
                return
            cause = f"source {source.name} was out of reach for {format_duration(source.wait)}. {cause}"
        elif failure.fault is Fault.PASSING and attempt < query.attempts:
            delay = min(
                query.retry_delay * 2 ** min(job.attempts, 30), max(query.retry_delay, _LONGEST_RETRY_DELAY)
            )
            self._journal.jobs.postpone(job.number, cause, until=now + delay)
            log_job(
                job.id,
                f"Attempt {attempt} failed: {cause} Next in {format_duration(delay)}.",
                logging.WARNING,
            )
            return
        elif failure.fault is Fault.PASSING:
            cause = f"all {attempt} attempts are used. In the last, {cause}"
        self._fail(job, "running", cause)

    def _fail(self, job: Job, state: str, cause: str) -> None:
        self._journal.jobs.fail(job.number, state, cause)
        log_job(job.id, f"Failed: {cause}", logging.WARNING)
