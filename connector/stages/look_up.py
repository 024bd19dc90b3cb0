"""Asks the platform whether a request that has waited still stands, just before it starts."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

from connector.model.errors import ConnectorError
from connector.model.jobs import Job, Outcome
from connector.model.paging import gapless_pages
from connector.model.requests import Request, Status
from connector.model.times import Instant
from connector.net.failures import HttpFailure
from connector.remote.pages import Page
from connector.remote.request_object import URGENT_SECONDS, Listings
from connector.stages.context import Context, Stage
from connector.stages.intake import Intake
from connector.stages.pacing import retry_after
from connector.support.health import Activity, Subject

_LONG_WAIT = 60.0
_ANSWER_LASTS = 2.0
_IDS_IN_A_FILTER = 15  # some servers refuse a filter of over a hundred terms
_LOOKING_UP = Subject(Activity.LOOKING_UP)


@dataclass
class _Found:
    """By Id. One that is in neither has been deleted."""

    open: dict[str, Request] = field(default_factory=dict)
    closed: dict[str, str] = field(default_factory=dict)

    def has_all(self, ids: Collection[str]) -> bool:
        return all(request_id in self.open or request_id in self.closed for request_id in ids)


class LookUp(Stage):
    """A part of dispatch, whose thread it uses."""

    def __init__(self, context: Context, listings: Listings, intake: Intake) -> None:
        super().__init__(context)
        self._listings, self._intake = listings, intake
        self._started_at = self._clock.now()
        self._platform_down_until = float("-inf")  # monotonic
        self._filter_by_id_works = False

    def is_needed(self, job: Job, now: float) -> bool:
        if job.is_local or not self._config.platform.enabled:
            return False
        if self._clock.monotonic() < self._platform_down_until:
            return False
        if not job.listed_at:
            return True
        # One from before the start may come from an old copy of the state folder.
        not_before = max(job.ready_at, min(self._started_at, now))
        has_waited = job.admitted_at < max(not_before, now - _LONG_WAIT)
        return has_waited and job.listed_at < min(now, max(not_before, now - _ANSWER_LASTS))

    def confirm(self, job: Job) -> None:
        """Afterwards the job has ended, or needs no look-up. Those next in line share the call."""
        jobs = self._with_those_behind(job)
        began = self._clock.monotonic()
        try:
            found = self._find({job.id for job in jobs})
        except ConnectorError as error:
            # Accepted work goes on through an outage, and spends no more than a quarter of it asking.
            now = self._clock.monotonic()
            self._platform_down_until = now + max(1, 3 * (now - began), retry_after(error))
            self._health.failed(_LOOKING_UP, f"{error} It runs as it was Accepted.", job.id)
            return
        self._health.succeeded(_LOOKING_UP)
        self._apply(jobs, found)

    def _with_those_behind(self, job: Job) -> list[Job]:
        now, lines = self._clock.now(), self._journal.lines
        queries = [first.query for first, _ in zip(lines.in_order(), range(_IDS_IN_A_FILTER), strict=False)]
        behind = lines.next_requests(queries, Instant.at(now).key, _IDS_IN_A_FILTER)
        others = [other for other in behind if other.number != job.number and self.is_needed(other, now)]
        return [job, *others][:_IDS_IN_A_FILTER]

    def _apply(self, jobs: list[Job], found: _Found) -> None:
        # Takes in an edit or a cancellation, which ends the job that we hold.
        self._intake.take(found.open[job.id] for job in jobs if job.id in found.open)
        with self._journal.together():
            standing = []
            for job in jobs:
                request = found.open.get(job.id)
                if request and request.fingerprint == job.fingerprint:
                    standing.append(job.number)
                else:
                    self._journal.jobs.drop(job.number, Outcome.WITHDRAWN, _why_withdrawn(job, found))
            self._journal.lines.note_listed(standing, self._clock.now())
        success = self._config.platform.statuses[Status.SUCCESS]
        for job in jobs:
            if found.closed.get(job.id, "").lower() == success.lower():
                self._intake.warn_of_another_agent(job.id, success)

    def _find(self, ids: Collection[str]) -> _Found:
        found = _Found()
        try:
            self._search(partial(self._listings.scan_ids, ids), ids, found)
        except HttpFailure as failure:
            if not failure.status or failure.retry_after:
                raise
        else:
            # No rows may also mean that the server read the filter otherwise, until it has shown some.
            self._filter_by_id_works = self._filter_by_id_works or bool(found.open or found.closed)
            if self._filter_by_id_works:
                return found
        self._search(partial(self._listings.scan, with_accepted=True, urgent=True), ids, found)
        return found

    def _search(self, scan: Callable[[], Iterator[Page]], ids: Collection[str], found: _Found) -> None:
        """Reads until it has found them all, or is sure that paging has skipped none."""
        give_up_at = self._clock.monotonic() + 2 * URGENT_SECONDS
        scans: list[list[Collection[int]]] = [[], []]
        for rows in scans:
            for page in scan():
                found.open |= {request.id: request for request in page.requests if request.id in ids}
                found.closed |= {key: status for key, status in page.closed.items() if key in ids}
                rows.append(page.rows)
                if found.has_all(ids):
                    return
                if self._clock.monotonic() > give_up_at:
                    raise HttpFailure("The platform's listing takes too long to read.")
            if len(rows) == 1:
                return
        if gapless_pages(*scans)[0] < len(scans[0]):
            raise HttpFailure("The platform's listing changed while it was read.")


def _why_withdrawn(job: Job, found: _Found) -> str:
    if job.id in found.open:
        return "The platform lists another revision of the request."
    if job.id in found.closed:
        return f"The platform has closed the request, as {found.closed[job.id]}."
    return "The platform no longer lists the request."
