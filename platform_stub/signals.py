"""Signals, which wake whoever waits for a change, and the background loops that they drive."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterator, Mapping
from datetime import timedelta
from typing import Any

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


Step = Callable[[], Awaitable[float | None] | float | None]
Job = Callable[[], Coroutine[Any, Any, None]]


async def repeat(step: Step, wake: Signal) -> None:
    """`step` returns the seconds until it has work again, or None to sleep until woken."""
    while True:
        seen = wake.version
        outcome = step()
        seconds = await outcome if inspect.isawaitable(outcome) else outcome
        await wake.wait(seen, seconds and min(seconds, LONGEST_SLEEP))
        await asyncio.sleep(0)


async def keep_running(wanted: Callable[[], Mapping[Hashable, Job]], wake: Signal) -> None:
    """Starts a job for each key that the database calls for, and cancels it when the key has gone.

    Starting up after a kill is then no special case.
    """
    started: dict[Hashable, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:

        def step() -> None:
            jobs = wanted()
            for key in started.keys() - jobs.keys():
                started.pop(key).cancel()
            for key, job in jobs.items():
                if key not in started:
                    started[key] = group.create_task(job())

        await repeat(step, wake)
