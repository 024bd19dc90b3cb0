"""Errors that are meant for people, and so are shown without a traceback."""

import difflib
from collections.abc import Iterable

from connector.model.redaction import redact_start

# How much more than a message shows is read, since secrets and runs of spaces shrink.
_SPARE = 4096


class ConnectorError(Exception):
    """Its text says what went wrong and, where we know, what to do."""


class InputError(ConnectorError):
    """A value that someone typed can't be used."""


class ConfigError(ConnectorError):
    """One or more problems in configuration, one to each argument."""

    def __str__(self) -> str:
        return "\n".join(self.args)


def quoted(value: object, limit: int = 60) -> str:
    """Someone's text, made short, printable and free of secrets, for use inside a message."""
    text = redact_start(str(value), limit + _SPARE)
    return repr(text[:limit] + "…" if len(text) > limit else text)


def one_line(text: str, limit: int = 1000) -> str:
    """A message as one printable line of at most `limit` characters, free of secrets."""
    line = " ".join(redact_start(text, limit + _SPARE).split())
    if not line.isprintable():
        line = "".join(character if character.isprintable() else "?" for character in line)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or nothing if none is near."""
    spellings = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[:100].lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""
