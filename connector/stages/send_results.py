"""Delivery of results.

While all is well one sender takes them in the order their jobs started. An upload that is slow or
failing is left to itself, and another sender goes on with the other queries.
"""

import logging
import threading
from collections.abc import Callable

from connector.journal.database import JournalUnavailable
from connector.journal.outbox import Unsent
from connector.journal.store import Journal
from connector.model.errors import ConnectorError
from connector.model.jobs import BUILT_IN_QUERIES
from connector.model.times import Clock
from connector.remote.destinations import Destination, Refused
from connector.stages.pacing import Backoff, RateLimit
from connector.support.health import Health
from connector.support.logs import log_job

SENDING = "Sending"
FIRST_RETRY, LONGEST_RETRY = 0.25, 30.0

_SLOW_AFTER = 0.5
_FILES_IN_A_COMMIT = 50
_COMMIT_AFTER = 0.05


def in_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="upload", daemon=True).start()


def sending_subject(query: str) -> str:
    return f"{SENDING} results of {query}"


class ResultDelivery:
    def __init__(
        self,
        journal: Journal,
        destination: Destination,
        health: Health,
        clock: Clock,
        start_sender: Callable[[Callable[[], None]], None] = in_thread,
    ) -> None:
        self._journal, self._destination, self._health = journal, destination, health
        self._clock, self._start_sender = clock, start_sender
        self._lock = threading.Lock()
        self._sending: dict[str, float] = {}  # when each query's present batch began
        self._trouble: dict[str, Backoff] = {}
        # A sender that keeps pace with a backlog would commit after every file, so it falls behind a little.
        self._catching_up = RateLimit(4, 0.1, clock)
        self._caught_up = False
        self.sender_ended: Callable[[], None] = lambda: None

    @property
    def sending(self) -> bool:
        """While it is, new results are found without a call to `step`."""
        return bool(self._sending)

    def step(self) -> float:
        """Starts a sender if one is needed, and returns the seconds until one may be."""
        if batch := self._take_batch():
            self._start_sender(lambda: self._work(batch))
        with self._lock:
            retries = [
                trouble.delay() for query, trouble in self._trouble.items() if query not in self._sending
            ]
            return _SLOW_AFTER / 2 if self._sending else max(min(retries, default=60), 0.01)

    def settled(self) -> bool:
        """Whether everything is sent, or stuck behind an outage."""
        with self._lock:
            troubles = [self._trouble.get(query) for query in self._journal.outbox.queries_ready()]
            return not self._sending and all(
                trouble and not trouble.worth_waiting_for() for trouble in troubles
            )

    def _take_batch(self) -> list[Unsent]:
        with self._lock:
            now = self._clock.monotonic()
            if any(now - began < _SLOW_AFTER for began in self._sending.values()):
                return []
            ready = self._journal.outbox.queries_ready()
            for query in self._trouble.keys() - ready.keys():  # the operator gave up on its result
                del self._trouble[query]
                self._health.forget(sending_subject(query))
            free = [
                query
                for query in ready
                if query not in self._sending
                and not (query in self._trouble and self._trouble[query].delay())
            ]
            if not free:
                return []
            query = min(
                free, key=lambda name: (name not in BUILT_IN_QUERIES, name in self._trouble, ready[name])
            )
            next_turn = min((ready[other] for other in free if ready[other] > ready[query]), default=None)
            if batch := self._journal.outbox.next_files(query, _FILES_IN_A_COMMIT, next_turn):
                self._sending[query] = now
                self._caught_up = len(free) == 1 and len(batch) < _FILES_IN_A_COMMIT
            return batch

    def _work(self, batch: list[Unsent]) -> None:
        try:
            while batch:
                self._deliver(batch)
                batch = self._take_batch()
        except JournalUnavailable:
            pass  # `step` meets the same fault, and reports it
        self.sender_ended()

    def _deliver(self, batch: list[Unsent]) -> None:
        """Small files share a commit. If we die before it, they go again under the same names."""
        query, commit_at = batch[0].query, self._clock.monotonic() + _COMMIT_AFTER
        sent: list[Unsent] = []
        try:
            try:
                for unsent in batch:
                    if sent and (unsent.file.content.key or self._clock.monotonic() > commit_at):
                        break
                    if self._send(unsent):
                        sent.append(unsent)
            finally:
                for done in self._journal.outbox.acknowledge(sent):
                    log_job(done.job_id, f"Success: {done.file.name} is delivered.")
        except ConnectorError as error:
            self._health.failed(sending_subject(query), error, unsent.job_id)
            with self._lock:
                if sent or query not in self._trouble:
                    self._trouble[query] = Backoff(FIRST_RETRY, LONGEST_RETRY, self._clock)
                self._trouble[query].failed(error)
                del self._sending[query]
            return
        (self._health.succeeded if sent else self._health.forget)(sending_subject(query))
        if self._caught_up and len(sent) == len(batch):
            self._catching_up.start()
        with self._lock:
            self._trouble.pop(query, None)
            del self._sending[query]

    def _send(self, unsent: Unsent) -> bool:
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
