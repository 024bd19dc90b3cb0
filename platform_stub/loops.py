"""The thin loops around the stub's background steps."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Mapping
from typing import Any

from platform_stub.signals import Signal
from platform_stub.times import LONGEST_SLEEP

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
