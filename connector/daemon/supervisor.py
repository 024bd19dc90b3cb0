"""The main thread. It acts on signals, and keeps systemd informed."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from queue import Empty, SimpleQueue

from connector.daemon.notify import Notifier
from connector.model.errors import ConnectorError
from connector.support.logs import log


class Event(Enum):
    """What ends a wait of the main thread."""

    RELOAD = auto()
    STOP = auto()
    CRASH = auto()
    NUDGE = auto()


class Events:
    """Signals and the death of a thread. Made before all else, so that an early signal is kept."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Event] = SimpleQueue()  # the one queue that is safe in a signal handler
        signal.signal(signal.SIGHUP, lambda *_: self._queue.put(Event.RELOAD))
        signal.signal(signal.SIGTERM, lambda *_: self._queue.put(Event.STOP))
        signal.signal(signal.SIGINT, lambda *_: self._queue.put(Event.STOP))
        threading.excepthook = self._thread_died

    def _thread_died(self, death: threading.ExceptHookArgs) -> None:
        name = death.thread.name if death.thread else "a"
        log.critical("The %s thread died.", name, exc_info=death.exc_value)
        self._queue.put(Event.CRASH)

    def put(self, event: Event) -> None:
        self._queue.put(event)

    def next(self, seconds: float) -> Event | None:
        try:
            return self._queue.get(timeout=seconds)
        except Empty:
            return None


class Interrupted(Exception):
    """Raised by a check of `Supervisor.checking`, to end whatever the main thread waits for."""


class Supervisor:
    """Every wait of the main thread goes through it, so that signals and the watchdog are seen to."""

    def __init__(
        self,
        events: Events,
        reload: Callable[[], object],
        stuck_loops: Callable[[], list[str]],
        status_line: Callable[[], str],
    ) -> None:
        self._events, self._reload = events, reload
        self._stuck_loops, self._status_line = stuck_loops, status_line
        self._notifier = Notifier()
        self._fed_at = self._told_at = float("-inf")
        self._check: Callable[[], None] | None = None
        self.is_stopping = False

    @contextmanager
    def checking(self, check: Callable[[], None]) -> Iterator[None]:
        """Has every wait inside call `check`, at least once a second and on `nudge`."""
        self._check = check
        try:
            yield
        finally:
            self._check = None

    def nudge(self) -> None:
        """Any thread may call this."""
        self._events.put(Event.NUDGE)

    def ready(self) -> None:
        self._notifier.send("READY=1")

    def stopping(self, within: float) -> None:
        self.is_stopping = True
        self._notifier.send("STOPPING=1", f"EXTEND_TIMEOUT_USEC={within * 1e6:.0f}")

    def attend_until_stopped(self) -> None:
        self.attend_until(
            lambda: False, tick=min(self._notifier.watchdog_every or 5, 1 if self._check else 5)
        )

    def attend_until(
        self, is_done: Callable[[], bool], seconds: float = float("inf"), tick: float = 0.02
    ) -> bool:
        """True when done, and False if told to stop or out of time. A dead thread or a check raises."""
        give_up_at = time.monotonic() + seconds
        event = self._events.next(0)  # a signal that came earlier is seen before anything is done
        while event is not Event.STOP:
            if event is Event.CRASH:
                raise ConnectorError(
                    "The agent stops rather than run half alive. Nothing is lost; start it again."
                )
            if self._check:
                self._check()
            if time.monotonic() >= give_up_at:
                return False
            if event is Event.RELOAD and not self.is_stopping:
                self._notifier.reloading()
                self._reload()
                self.ready()
            if is_done():
                return True
            self._feed_watchdog()
            self._tell_status()
            event = self._events.next(tick)
        return False

    def _feed_watchdog(self) -> None:
        """It follows our own loops. A restart wouldn't mend the platform."""
        now, every = time.monotonic(), self._notifier.watchdog_every
        if not every or now - self._fed_at < every / 2:
            return
        self._fed_at = now
        if stuck := self._stuck_loops():
            log.critical("Stuck: %s. The watchdog will restart the agent.", ", ".join(stuck))
        else:
            self._notifier.send("WATCHDOG=1")

    def _tell_status(self) -> None:
        if time.monotonic() - self._told_at < 1:
            return
        self._told_at = time.monotonic()
        self._notifier.status(self._status_line())
