"""Decides whether a due job is free to start."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from connector.config.items import Configuration
from connector.journal.store import Journal
from connector.model.attempts import Attempt
from connector.model.jobs import BUILT_IN_QUERIES, Job
from connector.model.queries import Query
from connector.model.times import Instant, format_time
from connector.model.units import format_size
from connector.net.retry import backoff

_BUILT_IN_SLOTS = 3
_FORGET_OUTAGE_AFTER = 300.0


class Stop(Enum):
    TIMED_OUT = auto()
    CANCELLED = auto()
    SHUTDOWN = auto()


@dataclass
class Run:
    job: Job
    task: Attempt
    handler: str
    mark_parameters: str
    started: float  # monotonic
    stopping: Stop | None = None


@dataclass(frozen=True)
class Hold:
    """Why a query's next job waits. With no `until`, the end of some other work will free it."""

    reason: str
    until: float | None = None
    on_delivery: bool = False


@dataclass(frozen=True)
class _Outage:
    since: float
    tries: int
    retry_at: float
    cause: str


class Gate:
    def __init__(self, config: Configuration, journal: Journal) -> None:
        self._config, self._journal = config, journal
        # Kept for a source, not a job, so that its many jobs don't each spend a slot on finding out.
        self._outages: dict[str, _Outage] = {}

    def handler(self, query: Query) -> str:
        return query.handler or self._config.platform.result_handler

    def source_failed(self, source: str, cause: str, now: float, wait: float) -> float:
        """Holds the source's jobs for a while, and returns when its outage began."""
        known = self._outages.get(source)
        if known is None or now > known.retry_at + _FORGET_OUTAGE_AFTER:
            known = _Outage(now, 0, now, cause)
        retry_at = now + min(backoff(known.tries + 1, 1, 30), wait / 4)
        self._outages[source] = _Outage(known.since, known.tries + 1, retry_at, cause)
        return known.since

    def source_answered(self, source: str) -> None:
        self._outages.pop(source, None)

    def hold(
        self, job: Job, query: Query | None, runs: Collection[Run], now: float, now_key: str
    ) -> Hold | None:
        """`query` is None if it has gone from the configuration: the job then needs no slot to fail."""
        if job.due > now_key:
            due = Instant.from_key(job.due)
            return Hold(f"it is due at {due}.", due.seconds)
        if job.not_before > now:
            return Hold(
                f"it runs again at {format_time(job.not_before)}, since {job.message}", job.not_before
            )
        if any(run.job.id == job.id for run in runs):
            return Hold("an older revision of the request is running.")
        if query is None:
            return None
        built_in = sum(run.job.query in BUILT_IN_QUERIES for run in runs)
        if query.name in BUILT_IN_QUERIES:
            return Hold("other endpoint checks are running.") if built_in >= _BUILT_IN_SLOTS else None
        if (outage := self._outages.get(query.source)) and outage.retry_at > now:
            return Hold(f"source {query.source} is down. {outage.cause}", outage.retry_at)
        if sum(run.job.query == job.query for run in runs) >= query.max_concurrent:
            return Hold(f"{query.name} is running, and its max_concurrent is {query.max_concurrent}.")
        if len(runs) - built_in >= (slots := self._config.agent.max_concurrent_jobs):
            return Hold(f"other jobs are running, and max_concurrent_jobs is {slots}.")
        return self._delivery_hold(job, query)

    def _delivery_hold(self, job: Job, query: Query) -> Hold | None:
        if query.incremental and self._journal.outbox.any_unsent(job.query):
            return Hold("the platform hasn't acknowledged the last increment yet.", on_delivery=True)
        unsent = self._journal.outbox.unsent_bytes().get(self.handler(query), 0)
        # Unsent results may be waiting for a job that was cut short, which must then be let through.
        if unsent > self._config.agent.spool_limit and not self._journal.outbox.waits_for_a_retry(job.query):
            reason = f"handler {self.handler(query)} has {format_size(unsent)} unsent, over spool_limit."
            return Hold(reason, on_delivery=True)
        return None
