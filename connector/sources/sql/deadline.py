"""A limit on a call to any driver.

Drivers' own time-outs cover some steps and not others, and start afresh with each byte. So the call
runs in a thread, which is left behind if it doesn't end in time.
"""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from connector.sources.base import Unreachable
from connector.sources.sql.dialect import REACH_HINT, Database

T = TypeVar("T")


class Abandoned(Unreachable):
    """The call is still running. It closes its connection when it ends, so nothing else may."""


def call_within(seconds: float, database: Database, call: Callable[[], T]) -> T:
    if database.is_local:
        return call()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="database", daemon=True).start()
    if wait([outcome], seconds).done:
        return outcome.result()
    with suppress(Exception):
        database.hang_up()
    outcome.add_done_callback(lambda _: database.close_quietly())
    raise Abandoned(f"{database.name} can't be reached: no answer in {seconds:g} s. {REACH_HINT}")


def shut_down(descriptor: int) -> None:
    """Wakes any thread that waits on a driver's socket, and leaves the closing to the driver."""
    with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
        copy.shutdown(socket.SHUT_RDWR)
