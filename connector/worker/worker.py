"""The worker process. It lives until the agent closes its socket, or dies."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from connector.model.attempts import Attempt
from connector.results.spool import Spool
from connector.worker.channel import Channel
from connector.worker.execute import Executor
from connector.worker.zone import use_zone

_CANCEL_SECONDS = 10


def _watch(
    channel: Channel, attempts: SimpleQueue[Attempt | None], executor: Executor, stopping: threading.Event
) -> None:
    while attempt := channel.receive():
        attempts.put(attempt)
    stopping.set()
    attempts.put(None)
    signal.alarm(_CANCEL_SECONDS)  # in case the server doesn't answer and no agent is left to kill us
    # More than once, since a query that was still connecting may have been sent in the meantime.
    for pause in (0, 0.1, 0.2, 0.4):
        time.sleep(pause)
        with suppress(Exception):
            executor.cancel()
    os._exit(0)


def main() -> None:
    # When to stop is the agent's decision, even if a whole group or unit is signalled.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    channel = Channel(socket.socket(fileno=int(sys.argv[1])))
    channel.socket.setblocking(True)
    attempts: SimpleQueue[Attempt | None] = SimpleQueue()
    executor, stopping = Executor(Spool(Path(sys.argv[2]))), threading.Event()
    threading.Thread(target=_watch, args=(channel, attempts, executor, stopping), daemon=True).start()
    while attempt := attempts.get():
        if attempt.source:
            use_zone(attempt.source.timezone.key)
        ending = executor.run(attempt)
        if not stopping.is_set():  # a cancelled query can look as if it had finished
            with suppress(OSError):
                channel.send(ending)
    executor.close()


if __name__ == "__main__":
    main()
