"""Delivery of statuses: one file at a time, in the order things happened."""

from functools import partial

from connector.journal.store import Journal
from connector.model.content import Content
from connector.model.errors import ConnectorError
from connector.model.formats import Format
from connector.model.results import ResultFile
from connector.model.times import Clock
from connector.remote.destinations import Destination
from connector.remote.settings import PlatformSettings
from connector.remote.status_file import ROW_LIMIT, build_status_file
from connector.stages.pacing import Backoff, RateLimit
from connector.stages.send_results import FIRST_RETRY, LONGEST_RETRY, SENDING
from connector.support.health import Health

_SUBJECT = f"{SENDING} statuses"


class StatusDelivery:
    def __init__(
        self,
        settings: PlatformSettings,
        journal: Journal,
        destination: Destination,
        health: Health,
        clock: Clock,
    ) -> None:
        self._settings, self._journal, self._destination, self._health = (
            settings,
            journal,
            destination,
            health,
        )
        self._clock = clock
        self._trouble = Backoff(FIRST_RETRY, LONGEST_RETRY, clock)
        # A lone status goes at once. Under load, the wait gathers many into each file.
        self._files = RateLimit(4, 0.2, clock)

    def step(self) -> float:
        """Sends one file, and returns the seconds until the next may go."""
        if delay := self._trouble.delay():
            return delay
        if not self._journal.statuses.any_unsent():
            return 60
        self._files.start()
        file = self._journal.statuses.next_file(ROW_LIMIT, partial(build_status_file, self._settings))
        if file is None:
            return 0
        try:
            upload = ResultFile(file.name, Format().content_type, Content.of(file.body))
            self._destination.send(self._settings.status_handler, upload)
        except ConnectorError as error:  # a refusal too: a request must not go unanswered
            self._health.failed(_SUBJECT, error)
            return self._trouble.failed(error)
        self._journal.statuses.acknowledge(file)
        self._trouble.succeeded()
        self._health.succeeded(_SUBJECT)
        return 0

    def settled(self) -> bool:
        """Whether everything is sent, or stuck behind an outage."""
        return not (self._journal.statuses.any_unsent() and self._trouble.worth_waiting_for())
