"""What interrupts the main thread."""

import signal
import threading
from queue import Empty, SimpleQueue

from connector.model.errors import ConnectorError
from connector.support.logs import log


class Events:
    """Signals and the death of a thread, for the main thread to act on."""

    RELOAD, STOP, CRASH = "reload", "stop", "crash"

    def __init__(self) -> None:
        self._queue: SimpleQueue[str] = SimpleQueue()  # the one queue that is safe in a signal handler
        for number, event in (
            (signal.SIGHUP, self.RELOAD),
            (signal.SIGTERM, self.STOP),
            (signal.SIGINT, self.STOP),
        ):
            signal.signal(number, lambda *_, event=event: self._queue.put(event))
        threading.excepthook = self._thread_died

    def _thread_died(self, death: threading.ExceptHookArgs) -> None:
        name = death.thread.name if death.thread else "a"
        log.critical("The %s thread died.", name, exc_info=death.exc_value)
        self._queue.put(self.CRASH)

    def next(self, seconds: float) -> str | None:
        try:
            event = self._queue.get(timeout=seconds)
        except Empty:
            return None
        if event == self.CRASH:
            raise ConnectorError(
                "The agent stops rather than run half alive. Nothing is lost; start it again."
            )
        return event
