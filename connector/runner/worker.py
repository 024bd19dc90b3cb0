"""The worker process. It lives until the agent closes its socket, or dies."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from connector.runner.channel import Channel
from connector.runner.execute import Executor
from connector.runner.task import Task

_CANCEL_SECONDS = 10


def use_zone(name: str) -> None:
    """SQLite's 'localtime' and some drivers follow the process's zone."""
    if os.environ.get("TZ") != name:
        os.environ["TZ"] = name
        time.tzset()


def _watch(
    channel: Channel, tasks: SimpleQueue[Task | None], executor: Executor, stopping: threading.Event
) -> None:
    while task := channel.receive():
        tasks.put(task)
    stopping.set()
    tasks.put(None)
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
    tasks: SimpleQueue[Task | None] = SimpleQueue()
    executor, stopping = Executor(), threading.Event()
    threading.Thread(target=_watch, args=(channel, tasks, executor, stopping), daemon=True).start()
    while task := tasks.get():
        if task.source:
            use_zone(task.source.timezone.key)
        ending = executor.run(task)
        if not stopping.is_set():  # a cancelled query can look as if it had finished
            with suppress(OSError):
                channel.send(ending)
    executor.close()


if __name__ == "__main__":
    main()
