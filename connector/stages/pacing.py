"""How often the agent calls the platform."""

from collections import deque

from connector.model.times import Clock
from connector.net.retry import backoff


class RateLimit:
    """At most `count` starts in any `seconds`. A burst after a quiet spell isn't delayed."""

    def __init__(self, count: int, seconds: float, clock: Clock) -> None:
        self._starts: deque[float] = deque(maxlen=count)
        self._seconds, self._clock = seconds, clock

    def delay(self) -> float:
        if len(self._starts) != self._starts.maxlen:
            return 0.0
        return max(0.0, self._starts[0] + self._seconds - self._clock.monotonic())

    def start(self) -> None:
        if delay := self.delay():
            self._clock.sleep(delay)
        self._starts.append(self._clock.monotonic())


class Backoff:
    """When something that keeps failing may be tried again. It is never given up."""

    def __init__(self, first: float, cap: float, clock: Clock) -> None:
        self._first, self._cap, self._clock = first, cap, clock
        self.failures = 0
        self._retry_at = float("-inf")

    def failed(self, error: object = None) -> float:
        self.failures += 1
        delay = max(backoff(self.failures, self._first, self._cap), getattr(error, "retry_after", 0.0))
        self._retry_at = self._clock.monotonic() + delay
        return delay

    def succeeded(self) -> None:
        self.failures, self._retry_at = 0, float("-inf")

    def delay(self) -> float:
        return max(0.0, self._retry_at - self._clock.monotonic())

    def worth_waiting_for(self) -> bool:
        """For an agent that is about to exit: a blip is, an outage isn't."""
        return self.failures < 4 and self.delay() < 5
