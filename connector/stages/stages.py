"""The stages of one agent, joined only by its journal."""

from collections.abc import Callable

from connector.config.items import Configuration
from connector.journal.store import Journal
from connector.model.times import Clock
from connector.remote.destinations import Destination
from connector.remote.request_object import Listings
from connector.stages.dispatch import Dispatcher
from connector.stages.poll import Intake
from connector.stages.schedule import Scheduler
from connector.stages.send_results import ResultDelivery, in_thread
from connector.stages.send_statuses import StatusDelivery
from connector.support.health import Health
from connector.worker.pool import Workers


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
