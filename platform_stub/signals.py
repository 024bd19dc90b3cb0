"""Wakes threads and coroutines when something changes, so that nothing has to poll."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta

from platform_stub.times import LONGEST_SLEEP, Clock, system_clock


class Signal:
    """A change counter. Read `version`, look at the state, then wait for a later version.

    In that order, a change between the look and the wait is never missed.
    """

    def __init__(self, *followers: "Signal") -> None:
        self.version = 0
        self._lock = threading.Lock()
        self._listeners: set[Callable[[], object]] = {follower.fire for follower in followers}

    def lead(self, follower: "Signal") -> None:
        """From now on, `follower` fires whenever this one does."""
        with self._lock:
            self._listeners.add(follower.fire)

    def fire(self) -> None:
        with self._lock:
            self.version += 1
            for listener in self._listeners:
                listener()

    def block(self, seen: int, timeout: float | None = None) -> None:
        changed = threading.Event()
        with self._listening(changed.set):
            if self.version == seen:
                changed.wait(timeout)

    async def wait(self, seen: int, timeout: float | None = None) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        with self._listening(lambda: loop.call_soon_threadsafe(changed.set)):
            if self.version == seen:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        await changed.wait()

    async def until(
        self, is_true: Callable[[], bool], within: timedelta | None = None, clock: Clock = system_clock
    ) -> bool:
        """Looks again after each change. False if the time ran out first, by that clock."""
        deadline = None if within is None else clock() + within
        while True:
            seen = self.version
            if is_true():
                return True
            left = (deadline - clock()).total_seconds() if deadline else None
            if left is not None and left <= 0:
                return False
            await self.wait(seen, left and min(left, LONGEST_SLEEP))

    @contextlib.contextmanager
    def _listening(self, listener: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._listeners.add(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.discard(listener)
