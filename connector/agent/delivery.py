"""Delivery of results: each query's in order, and no query held up by another."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from connector.agent.pacing import Backoff
from connector.core.errors import ConnectorError
from connector.core.jobs import BUILT_IN_QUERIES
from connector.core.times import Clock
from connector.journal.outbox import Unsent
from connector.journal.store import Journal
from connector.remote.destinations import Destination, Refused
from connector.support.health import Health
from connector.support.logs import log_job

SENDING = "Sending"
FIRST_RETRY, LONGEST_RETRY = 0.25, 30.0

# Only so many lanes start at once. One that has been going for a while makes room for another.
_NEW_LANES = 4
_NEW_FOR = 1.0
_FILES_IN_A_COMMIT = 50
_COMMIT_AFTER = 0.05


@dataclass
class _Lane:
    trouble: Backoff
    active_since: float | None = None


def in_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="upload", daemon=True).start()


class ResultDelivery:
    def __init__(
        self,
        journal: Journal,
        destination: Destination,
        health: Health,
        clock: Clock,
        start: Callable[[Callable[[], None]], None] = in_thread,
    ) -> None:
        self._journal, self._destination, self._health = journal, destination, health
        self._clock, self._start = clock, start
        self._lanes: dict[str, _Lane] = {}
        self.lane_ended: Callable[[], None] = lambda: None

    def step(self) -> float:
        """Starts a lane for each query that has a result to send, and returns the seconds until a retry."""
        ready, waits = [query.lower() for query in self._journal.outbox.queries_ready()], [60.0]
        for query, lane in list(self._lanes.items()):
            if query not in ready and lane.active_since is None:
                del self._lanes[query]
                self._health.forget(_subject(query))
        for query in ready:
            lane = self._lanes.setdefault(query, _Lane(Backoff(FIRST_RETRY, LONGEST_RETRY, self._clock)))
            if lane.active_since is not None:
                continue
            if delay := lane.trouble.delay() or (_NEW_FOR if self._crowded(query) else 0):
                waits.append(delay)
            else:
                self._open(query, lane)
        return min(waits)

    def _crowded(self, query: str) -> bool:
        recently = self._clock.monotonic() - _NEW_FOR
        new = sum((lane.active_since or recently) > recently for lane in self._lanes.values())
        return new >= _NEW_LANES and query not in BUILT_IN_QUERIES

    def _open(self, query: str, lane: _Lane) -> None:
        def work() -> None:
            while self._send_some(query, lane):
                pass
            lane.active_since = None
            self.lane_ended()

        lane.active_since = self._clock.monotonic()
        self._start(work)

    def _send_some(self, query: str, lane: _Lane) -> bool:
        """Small files share a commit. If we die before it, they go again under the same names."""
        sent: list[Unsent] = []
        unsent = None
        commit_at = self._clock.monotonic() + _COMMIT_AFTER
        try:
            try:
                for unsent in self._journal.outbox.next_files(query, _FILES_IN_A_COMMIT):
                    if sent and (unsent.file.content.key or self._clock.monotonic() > commit_at):
                        break
                    if self._send_one(unsent):
                        sent.append(unsent)
            finally:
                for done in self._journal.outbox.acknowledge(sent) if sent else ():
                    log_job(done.job_id, f"Success: {done.file.name} is delivered.")
        except ConnectorError as error:
            lane.trouble.failed(error)
            self._health.failed(_subject(query), error, unsent.job_id if unsent else None)
            return False
        lane.trouble.succeeded()
        if sent:
            self._health.succeeded(_subject(query))
        return unsent is not None

    def _send_one(self, unsent: Unsent) -> bool:
        try:
            if self._journal.spool.holds(unsent.file.content):
                self._destination.send(unsent.handler, unsent.file)
                return True
            cause = "the saved result was removed from the spool, or cut short. Request it anew."
        except Refused as error:
            cause = f"the result was refused: {error} It is kept for `connector retry {unsent.job_id}`."
        self._journal.outbox.refuse(unsent, cause)
        log_job(unsent.job_id, f"Failed: {cause}", logging.WARNING)
        return False

    def settled(self) -> bool:
        """Whether everything is sent, or stuck behind an outage."""
        lanes = dict(self._lanes)
        if any(lane.active_since is not None for lane in lanes.values()):
            return False
        ready = [lanes.get(query.lower()) for query in self._journal.outbox.queries_ready()]
        return all(lane and not lane.trouble.worth_waiting_for() for lane in ready)


def _subject(query: str) -> str:
    return f"{SENDING} results of {query}"
