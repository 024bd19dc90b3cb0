"""Errors meant for the user. Each says what to do, and knows its HTTP status."""

from collections.abc import Iterator
from contextlib import contextmanager

from connector.model.errors import ConnectorError


class StubError(Exception):
    status = 400


class Invalid(StubError):
    """Bad input. `key` names the field at fault, so that a form can show the problem beside it."""

    def __init__(self, problem: str, key: str = "") -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.problem = problem
        self.key = key


class Unauthorized(StubError):
    status = 401


class Forbidden(StubError):
    status = 403


class NotFound(StubError):
    status = 404


class Conflict(StubError):
    status = 409


class TooLarge(StubError):
    status = 413


class SourceFailed(StubError):
    """An endpoint was asked for something and did not give it."""

    status = 502


@contextmanager
def about(key: str = "") -> Iterator[None]:
    """Blames a key for what goes wrong, be it in a look-up or the agent's parsers. Nested keys are joined."""
    try:
        yield
    except Invalid as error:
        inner = "" if error.key == key else error.key
        raise Invalid(error.problem, ".".join(filter(None, [key, inner]))) from None
    except (ConnectorError, StubError) as error:
        raise Invalid(str(error), key) from None
