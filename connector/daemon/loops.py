"""The thin loop around each stage's step."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from connector.journal.database import JournalUnavailable
from connector.support.health import Health

JOURNAL = "Writing the journal"


class Sleeper(Protocol):
    def wait(self, seconds: float) -> None: ...

    def wake(self) -> None: ...


class Bell:
    def __init__(self) -> None:
        self._event = threading.Event()

    def wait(self, seconds: float) -> None:
        self._event.wait(seconds)
        self._event.clear()

    def wake(self) -> None:
        if not self._event.is_set():
            self._event.set()


class Loop(threading.Thread):
    """`patience` is how long one step may take before the watchdog calls it stuck."""

    def __init__(
        self,
        name: str,
        step: Callable[[], float],
        health: Health,
        patience: float,
        sleeper: Sleeper | None = None,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._step, self._health, self._patience = step, health, patience
        self._sleeper = sleeper or Bell()
        self._running, self._blocked = True, False
        self._busy_since: float | None = None
        self.stepped = threading.Event()
        self.wake = self._sleeper.wake

    def run(self) -> None:
        while self._running:
            self._busy_since = time.monotonic()
            pause = self.step()
            self._busy_since = None
            if not self.stepped.is_set():
                self.stepped.set()
            if pause:
                self._sleeper.wait(pause)

    def step(self) -> float:
        try:
            pause = self._step()
        except JournalUnavailable as error:
            self._blocked = True
            self._health.failed(JOURNAL, error)
            return 1
        if self._blocked:
            self._blocked = False
            self._health.succeeded(JOURNAL)
        return pause

    def stop(self) -> None:
        self._running = False
        self.wake()

    def stuck(self, last_progress: float | None = None) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - max(since, last_progress or since) > self._patience
