"""Wakes threads and coroutines when something changes, so that nothing has to poll."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator


class Signal:
    """A change counter. Read `version`, look at the state, then wait for a later version.

    In that order, a change between the look and the wait is never missed.
    """

    def __init__(self, *followers: "Signal") -> None:
        self.version = 0
        self._lock = threading.Lock()
        self._listeners: set[Callable[[], object]] = {follower.fire for follower in followers}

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

    async def until(self, is_true: Callable[[], bool], timeout: float | None = None) -> bool:
        """Looks again after each change. False if the time ran out first."""
        try:
            async with asyncio.timeout(timeout):
                while True:
                    seen = self.version
                    if is_true():
                        return True
                    await self.wait(seen)
        except TimeoutError:
            return False

    @contextlib.contextmanager
    def _listening(self, listener: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._listeners.add(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.discard(listener)
