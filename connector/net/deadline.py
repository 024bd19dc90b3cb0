"""A limit on a whole HTTP exchange.

A socket's time-out starts afresh with every byte, so a peer that drips never meets it. Our
connections shorten the time-out before each read and write to what is left of the deadline.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    previous = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(previous)


def time_left() -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise TimeoutError("the deadline has passed")
    return left
