"""Records how a run ended: its result, another attempt, a wait for its source, or failure."""

import logging

from connector.journal.store import Journal
from connector.model.failures import Failure, Trouble
from connector.model.jobs import BUILT_IN_QUERIES, Job
from connector.model.results import Result
from connector.model.times import Clock
from connector.model.units import format_duration
from connector.stages.gate import Gate, Run, Stop
from connector.support.health import Health
from connector.support.logs import log_job
from connector.support.secrets import redact
from connector.worker.pool import Ending

_LONGEST_RETRY_DELAY = 3600.0


def attempts_used(count: int, last_cause: str) -> str:
    used = "its one attempt is" if count == 1 else f"all {count} attempts are"
    return f"{used} used. In the last, {last_cause}"


class Recorder:
    def __init__(self, journal: Journal, gate: Gate, health: Health, clock: Clock) -> None:
        self._journal, self._gate, self._health, self._clock = journal, gate, health, clock

    def record(self, run: Run, ending: Ending) -> bool:
        """Returns whether the run's files are now the journal's."""
        job, query = run.job, run.task.query
        unreachable = isinstance(ending, Failure) and ending.trouble is Trouble.SOURCE
        if query.source and not (unreachable or run.stopping):
            self._gate.source_answered(query.source)
            self._health.succeeded(_reaching(query.source))
        if isinstance(ending, Result):
            saved = self._journal.outbox.finish(job, ending, run.handler, run.mark_parameters)
            if saved and not ending.files:
                log_job(job.id, f"Success: {ending.summary}.")
            return saved
        if run.stopping is Stop.TIMED_OUT:
            limit = format_duration(query.timeout)
            self.fail(
                job, "running", f"the query timed out after {limit}. Ask for less, or raise its timeout."
            )
        elif run.stopping is Stop.SHUTDOWN:
            self._journal.jobs.postpone(
                job.number, "the agent was shut down while the query ran.", counts=False
            )
            log_job(job.id, "Stopped for the shutdown. It runs at the next start.")
        elif not run.stopping:
            # Again, since the worker doesn't know which parameters were looked up.
            self._failed(run, ending.trouble, redact(ending.message))
        return False

    def _failed(self, run: Run, fault: Trouble, cause: str) -> None:
        job, query, source, now = run.job, run.task.query, run.task.source, self._clock.now()
        attempt = job.attempts + 1
        if fault is Trouble.SOURCE and source and query.name not in BUILT_IN_QUERIES:
            self._health.failed(_reaching(source.name), cause, job.id)
            began = self._gate.source_failed(source.name, cause, now, source.wait)
            since = job.unreachable_since or max(began, job.ready_at)
            if now - since < source.wait:
                self._journal.jobs.postpone(job.number, cause, counts=False, unreachable_since=since)
                return
            cause = f"source {source.name} was out of reach for {format_duration(source.wait)}. {cause}"
        elif fault is Trouble.PASSING and attempt < query.attempts:
            cap = max(query.retry_delay, _LONGEST_RETRY_DELAY)
            delay = min(query.retry_delay * 2 ** min(job.attempts, 30), cap)
            self._journal.jobs.postpone(job.number, cause, until=now + delay)
            log_job(
                job.id,
                f"Attempt {attempt} failed: {cause} Next in {format_duration(delay)}.",
                logging.WARNING,
            )
            return
        elif fault is Trouble.PASSING:
            cause = attempts_used(attempt, cause)
        self.fail(job, "running", cause)

    def fail(self, job: Job, state: str, cause: str) -> None:
        self._journal.jobs.fail(job.number, state, cause)
        log_job(job.id, f"Failed: {cause}", logging.WARNING)


def _reaching(source: str) -> str:
    return f"Reaching source {source}"
