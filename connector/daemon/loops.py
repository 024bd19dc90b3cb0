"""The thin loop around each stage's step."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from connector.journal.database import JournalUnavailable
from connector.support.health import Activity, Health, Subject

WRITING_JOURNAL = Subject(Activity.WRITING_JOURNAL)


class Sleeper(Protocol):
    """What a loop waits on between its steps."""

    def wait(self, seconds: float) -> None: ...

    def wake(self) -> None: ...


class Bell:
    """The plainest `Sleeper`. A ring during a step ends the next wait at once."""

    def __init__(self) -> None:
        self._event = threading.Event()

    def wait(self, seconds: float) -> None:
        self._event.wait(seconds)
        self._event.clear()

    def wake(self) -> None:
        if not self._event.is_set():
            self._event.set()


class Loop(threading.Thread):
    """Calls `step`, and sleeps for the seconds that it returns or until woken. It ends on `stop`.

    A step counts as stuck after `patience` seconds, from its start or from the last `progress`.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float],
        health: Health,
        patience: float,
        sleeper: Sleeper | None = None,
        progress: Callable[[], float | None] = lambda: None,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._step, self._health = step, health
        self._patience, self._progress = patience, progress
        self._sleeper = sleeper or Bell()
        self._stops = self._stops_after_one_step = self._journal_failed = False
        self._busy_since: float | None = None
        self.has_stepped = False
        self.wake = self._sleeper.wake

    def start_for_one_step(self) -> None:
        self._stops_after_one_step = True
        self.start()

    def run(self) -> None:
        while not self._stops:
            self._busy_since = time.monotonic()
            pause = self._try_step()
            self._busy_since, self.has_stepped = None, True
            if self._stops_after_one_step:
                return
            if pause:
                self._sleeper.wait(pause)

    def _try_step(self) -> float:
        try:
            pause = self._step()
        except JournalUnavailable as error:
            if self._stops:  # its journal was closed under it
                return 0
            self._journal_failed = True
            self._health.failed(WRITING_JOURNAL, error)
            return 1
        if self._journal_failed:
            self._journal_failed = False
            self._health.succeeded(WRITING_JOURNAL)
        return pause

    def stop(self) -> None:
        self._stops = True
        self.wake()

    def is_stuck(self) -> bool:
        since = self._busy_since
        if since is None:
            return False
        return time.monotonic() - max(since, self._progress() or since) > self._patience
