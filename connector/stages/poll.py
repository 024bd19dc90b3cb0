"""Intake: polls the platform and saves what is new."""

import logging
from collections.abc import Iterable, Iterator

from connector.config.items import Configuration
from connector.journal.store import Journal
from connector.model.jobs import Status
from connector.model.revisions import Action
from connector.model.times import Clock, Instant
from connector.remote.pages import Page
from connector.remote.request_object import HOLD_SECONDS, Listings
from connector.stages.pacing import Backoff, RateLimit
from connector.stages.planning import CANCELLED_BY_PLATFORM, validate
from connector.stages.scanning import News, Scan, choose_news, read_scan
from connector.support.health import Health
from connector.support.logs import log_job

POLLING = "Polling"
READING_ROWS = "Reading a request"
SWEEP_EVERY = 15 * 60.0
_FRUITLESS_BY_CHANCE = 2


class Intake:
    def __init__(
        self, config: Configuration, journal: Journal, listings: Listings, health: Health, clock: Clock
    ) -> None:
        self._config, self._journal, self._listings = config, journal, listings
        self._health, self._clock = health, clock
        interval = config.platform.poll_interval
        self._scans = RateLimit(10, 1.05, clock)
        self._trouble = Backoff(min(interval, 1), min(max(interval, 10), 60), clock)
        self._sweep_at = float("-inf")
        self._fruitless = 0
        self._token: str | None = None
        self.accepting = True
        self.caught_up = False
        self.answer_due_at: float | None = None  # while a page is awaited; monotonic
        self.swept: tuple[float, frozenset[str]] = (float("-inf"), frozenset())

    def step(self) -> float:
        """Polls once, and returns the seconds until the next poll."""
        started, started_at = self._clock.monotonic(), self._clock.now()
        sweep = started >= self._sweep_at
        first, second = self._scan(sweep, self._token if self.caught_up and not sweep else None), Scan()
        # Even after a failure: on a flaky platform, a scan of many pages may never reach its end.
        if len(first.pages) > 1 and not getattr(first.failure, "retry_after", 0):
            second = self._scan(sweep, None)
        # The first scan's token, so that whatever came since then ends the next hold at once.
        self._token, self.caught_up = first.token, False
        news, complete = choose_news(first, second)
        self._apply(news)
        if news:
            self._trouble.succeeded()  # while a backlog shrinks, there is no cause to slow down
        if failure := second.failure or first.failure:
            self._health.failed(POLLING, failure)
            return self._trouble.failed(failure)
        self._health.succeeded(POLLING)
        self._trouble.succeeded()
        if first.unusable:
            self._health.failed(READING_ROWS, first.unusable)
        elif sweep:
            self._health.forget(READING_ROWS)
        self.caught_up = complete
        listed = frozenset(first.finished_ids | second.finished_ids)
        if sweep and complete:
            self._sweep_at, self.swept = started + SWEEP_EVERY, (started_at, listed)
        elif not listed <= self.swept[1]:
            self.swept = (self.swept[0], self.swept[1] | listed)
        return self._pause(bool(news), self._clock.monotonic() - started)

    def _scan(self, sweep: bool, token: str | None) -> Scan:
        self._scans.start()
        pages = self._awaiting(self._listings.scan(sweep, token), HOLD_SECONDS if token else 0)
        try:
            return read_scan(pages, self._journal.jobs, self._clock.now())
        finally:
            self.answer_due_at = None

    def _awaiting(self, pages: Iterable[Page], hold: float) -> Iterator[Page]:
        self.answer_due_at = self._clock.monotonic() + hold
        for page in pages:
            yield page
            self.answer_due_at = self._clock.monotonic()

    def _pause(self, had_news: bool, took: float) -> float:
        interval = self._config.platform.poll_interval
        pause = interval - took
        if self._token or not self.caught_up:
            # Quick replies with nothing new mean that the platform doesn't really hold.
            worthwhile = had_news or took >= min(interval, HOLD_SECONDS / 5)
            self._fruitless = 0 if worthwhile else self._fruitless + 1
            beyond_chance = self._fruitless - _FRUITLESS_BY_CHANCE
            pause = min(pause, 0.05 * 2 ** min(beyond_chance, 21) if beyond_chance > 0 else 0)
        until_sweep = self._sweep_at - self._clock.monotonic()
        return max(0, min(pause, until_sweep) if until_sweep > 0 else pause)

    def _apply(self, news: list[News]) -> None:
        if not news:
            return
        now = Instant.at(self._clock.now())
        jobs = [validate(self._config, request, now) for request, action in news if action is Action.ADMIT]
        with self._journal.together():
            if not self.accepting:
                return
            self._journal.jobs.admit(jobs)
            for job in jobs:
                if job.status is Status.ACCEPTED:
                    log_job(job.id, f"Accepted: {job.query}, due {job.due}.")
                else:
                    log_job(
                        job.id,
                        f"Rejected: {job.message}" if job.status is Status.REJECTED else job.message,
                        logging.WARNING,
                    )
            for request, action in news:
                if action is Action.RESEND:
                    self._journal.statuses.resend(request.id)
                    log_job(
                        request.id, "The platform hasn't imported its last status, so that is sent again."
                    )
                elif action is Action.CANCEL and self._journal.jobs.cancel(
                    request.id, CANCELLED_BY_PLATFORM, True
                ):
                    log_job(request.id, f"Cancelled: {CANCELLED_BY_PLATFORM}")
