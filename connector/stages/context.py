"""What every stage is given."""

from dataclasses import dataclass

from connector.config.items import Configuration
from connector.journal.store import Journal
from connector.model.times import Clock
from connector.support.health import Health


@dataclass(frozen=True)
class Context:
    """All that stages share."""

    config: Configuration
    journal: Journal
    health: Health
    clock: Clock


class Stage:
    """Does its work a step at a time, and hands it on through the journal. One thread calls `step`."""

    def __init__(self, context: Context) -> None:
        self._config, self._journal = context.config, context.journal
        self._health, self._clock = context.health, context.clock
