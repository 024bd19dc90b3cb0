"""What one step of `connector check` found."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from connector.model.errors import one_line
from connector.support.secrets import redact
from connector.worker.execute import as_failure


class Level(IntEnum):
    OK = 0
    NOTE = 1
    FAILED = 2
    INVALID = 3  # a fault in the files


@dataclass(frozen=True)
class Finding:
    level: Level
    step: str
    text: str

    def __str__(self) -> str:
        return f"{self.step}: {one_line(redact(self.text), 2000)}"


def attempt(step: str, action: Callable[[], object], success: str, failure: Level = Level.FAILED) -> Finding:
    try:
        action()
    except Exception as error:  # a driver's own errors too, as in a worker
        return Finding(failure, step, as_failure(error).message)
    return Finding(Level.OK, step, success)
