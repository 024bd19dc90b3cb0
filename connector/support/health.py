"""What is failing now. Logs a failure once, folds its repeats, and announces recovery."""

import threading
from dataclasses import dataclass, replace

from connector.model.errors import one_line
from connector.model.times import Clock
from connector.model.units import format_duration
from connector.support.logs import log
from connector.support.secrets import redact

_REPEAT_AFTER = 600.0
_NEW_CAUSE_AFTER = 10.0
_EARLY_FAILURES = 3  # the first cause is often just the connection that broke


@dataclass(frozen=True)
class Problem:
    message: str
    since: float
    count: int = 1
    logged_message: str = ""
    logged_at: float = float("-inf")


class Health:
    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self._lock = threading.Lock()
        self._problems: dict[str, Problem] = {}
        self.last_success: dict[str, float] = {}

    def failed(self, subject: str, cause: object, job_id: str | None = None) -> None:
        message, now = one_line(redact(str(cause))), self._clock.monotonic()
        with self._lock:
            known = self._problems.get(subject)
            problem = replace(known, message=message, count=known.count + 1) if known else None
            problem = problem or Problem(message, self._clock.now())
            changed = message != problem.logged_message
            quiet_for = _REPEAT_AFTER if not changed else _NEW_CAUSE_AFTER * (problem.count > _EARLY_FAILURES)
            if now - problem.logged_at >= quiet_for:
                repeats = f" ({self._history(problem)})" if known else ""
                log.warning("%s failed%s: %s", subject, repeats, message, extra={"request_id": job_id})
                problem = replace(problem, logged_message=message, logged_at=now)
            self._problems[subject] = problem

    def succeeded(self, subject: str) -> None:
        self.last_success[subject] = self._clock.now()
        if problem := self.forget(subject):
            log.info("%s works again after failing %s.", subject, self._history(problem))

    def forget(self, subject: str) -> Problem | None:
        with self._lock:
            return self._problems.pop(subject, None)

    def problems(self) -> dict[str, Problem]:
        with self._lock:
            return dict(self._problems)

    def _history(self, problem: Problem) -> str:
        times = "once" if problem.count == 1 else f"{problem.count} times"
        return f"{times} in {format_duration(self._clock.now() - problem.since)}"
