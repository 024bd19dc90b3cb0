"""Dispatch: starts jobs in order, and stops those that are no longer wanted."""

import os
from collections.abc import Callable
from contextlib import suppress

from connector.config.items import Configuration
from connector.journal.store import Journal
from connector.model.attempts import Attempt
from connector.model.errors import InputError
from connector.model.increments import parameter_set
from connector.model.jobs import Job
from connector.model.marks import Mark
from connector.model.queries import Query
from connector.model.times import Clock, Instant
from connector.stages.endings import Recorder, attempts_used
from connector.stages.gate import Gate, Hold, Run, Stop
from connector.stages.planning import find_query, plan_job
from connector.support.health import Health
from connector.support.logs import log_job
from connector.worker.pool import Ending, Workers

# The wall clock can jump, so even a far-off job is looked at again this often.
_LONGEST_SLEEP = 5.0
_DECISIONS_IN_A_COMMIT = 200


class Dispatcher:
    def __init__(
        self, config: Configuration, journal: Journal, workers: Workers, health: Health, clock: Clock
    ) -> None:
        self._config, self._journal, self._workers = config, journal, workers
        self._clock, self._gate = clock, Gate(config, journal)
        self._recorder = Recorder(journal, self._gate, health, clock)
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
            unsaved = [run for run, ending in self._ended if not self._recorder.record(run, ending)]
            claimed, more = self._claim_what_is_free()
        for run in claimed:
            self.runs[run.task.key] = run
            self._workers.start(run.task)
            log_job(run.job.id, f"Running {run.job.query}, attempt {run.job.attempts + 1}.")
            if run.job.attempts == 0 and run.job.unreachable_since is None:
                self.observe_lateness(self._clock.now() - run.job.ready_at)
        self._ended, self._claiming = [], False
        for run in unsaved:
            self._journal.spool.remove_run(run.task.key)
        return 0 if more else self._seconds_to_wait()

    def _seconds_to_wait(self) -> float:
        now, monotonic = self._clock.now(), self._clock.monotonic()
        # In a shutdown the holds are no longer renewed, and one that has run out would never let us sleep.
        waits = [hold.until - now for hold in self.holds.values() if hold.until and self.starting]
        waits += [
            run.started + run.task.query.timeout - monotonic for run in self.runs.values() if not run.stopping
        ]
        return max(0.001, min([_LONGEST_SLEEP, *waits]))

    def _stop_unwanted(self) -> None:
        wanted = self._journal.jobs.running() if self.runs else set()
        for token, run in self.runs.items():
            if run.stopping:
                continue
            if run.job.number not in wanted:
                run.stopping = Stop.CANCELLED
            elif self._clock.monotonic() - run.started >= run.task.query.timeout:
                run.stopping = Stop.TIMED_OUT
            elif self.interrupting:
                run.stopping = Stop.SHUTDOWN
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
                self._recorder.fail(job, "waiting", str(error))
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
            raise InputError(attempts_used(job.attempts, job.message))
        if query.keeps_mark:
            # A folder's file goes once, whichever parameters find it.
            mark_parameters = parameter_set(plan.values) if query.incremental else ""
            mark = self._journal.marks.begin_run(job.query, mark_parameters)
        task = Attempt(
            os.urandom(16).hex(),
            query,
            plan.source,
            plan.values,
            job.id,
            Instant.from_key(job.due),
            mark,
            plan.answer,
        )
        self._journal.jobs.claim(job, runs_alone=query.max_concurrent == 1)
        return Run(job, task, self._gate.handler(query), mark_parameters, self._clock.monotonic())
