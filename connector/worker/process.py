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

from connector.results.spool import Spool
from connector.worker.channel import Channel
from connector.worker.execute import Executor, Work
from connector.worker.progress import ProgressBoard
from connector.worker.zone import use_zone

_CANCEL_SECONDS = 10


def _listen(
    channel: Channel, to_do: SimpleQueue[Work | None], executor: Executor, stopping: threading.Event
) -> None:
    """Passes work on to the main thread. When the socket closes, stops the query and the process."""
    try:
        while work := channel.receive():
            to_do.put(work)
    finally:  # also for work that can't be unpickled, so that the agent isn't left waiting
        stopping.set()
        to_do.put(None)
    signal.alarm(_CANCEL_SECONDS)  # in case the server doesn't answer and no agent is left to kill us
    # More than once, since a query that was still connecting may have been sent in the meantime.
    for pause in (0, 0.1, 0.2, 0.4):
        time.sleep(pause)
        with suppress(Exception):
            executor.cancel()
    os._exit(0)


def main(socket_descriptor: str, board_descriptor: str, spool_folder: str) -> None:
    # When to stop is the agent's decision, even if a whole group or unit is signalled.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    channel = Channel(socket.socket(fileno=int(socket_descriptor)))
    channel.socket.setblocking(True)
    executor = Executor(Spool(Path(spool_folder)), ProgressBoard(int(board_descriptor)))
    to_do: SimpleQueue[Work | None] = SimpleQueue()
    stopping = threading.Event()
    threading.Thread(target=_listen, args=(channel, to_do, executor, stopping), daemon=True).start()
    while work := to_do.get():
        if work.source:
            use_zone(work.source.timezone.key)
        report = executor.run(work)
        if not stopping.is_set():  # a cancelled query can look as if it had finished
            with suppress(OSError):
                channel.send(report)
    executor.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
