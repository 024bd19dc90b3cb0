"""The stages of one agent, joined only by its journal."""

from collections.abc import Callable

from connector.agent.delivery import ResultDelivery, in_thread
from connector.agent.dispatch import Dispatcher
from connector.agent.intake import Intake
from connector.agent.local_jobs import Scheduler
from connector.agent.reporting import StatusDelivery
from connector.config.model import Configuration
from connector.core.times import Clock
from connector.journal.store import Journal
from connector.remote.destinations import Destination
from connector.remote.request_object import Listings
from connector.runner.pool import Workers
from connector.support.health import Health


class Stages:
    def __init__(
        self,
        config: Configuration,
        journal: Journal,
        listings: Listings,
        destination: Destination,
        workers: Workers,
        health: Health,
        clock: Clock,
        start_sender: Callable[[Callable[[], None]], None] = in_thread,
    ) -> None:
        self.config, self.journal, self.health, self.clock = config, journal, health, clock
        self.intake = Intake(config, journal, listings, health, clock)
        self.scheduler = Scheduler(config, journal, clock)
        self.dispatcher = Dispatcher(config, journal, workers, health, clock)
        self.results = ResultDelivery(journal, destination, health, clock, start_sender)
        self.statuses = StatusDelivery(config.platform, journal, destination, health, clock)

    def delivery_settled(self) -> bool:
        # Results first: finishing one makes a status.
        return self.results.settled() and self.statuses.settled()

    def prune(self) -> int:
        """Forgets some old jobs. A request goes only after a whole sweep has shown that it isn't listed."""
        before = self.clock.now() - self.config.agent.history_retention
        swept_at, still_listed = self.intake.swept
        return self.journal.jobs.prune(before, min(before, swept_at), still_listed)
