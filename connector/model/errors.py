"""Errors that are meant for people, and so are shown without a traceback."""

from collections.abc import Iterable


class ConnectorError(Exception):
    """Its text says what went wrong and, where we know, what to do."""


class InputError(ConnectorError):
    """A value that someone typed can't be used."""


class ConfigError(ConnectorError):
    """One or more problems in configuration, one to each argument."""

    def __str__(self) -> str:
        return "\n".join(self.args)


def quoted(value: object, limit: int = 60) -> str:
    """Someone's text, made short and printable for use inside a message."""
    text = str(value)
    return repr(text[:limit] + "…" if len(text) > limit else text)


def one_line(text: str, limit: int = 1000) -> str:
    words = " ".join(text[: limit * 4].split())
    if not words.isprintable():
        words = "".join(character if character.isprintable() else "?" for character in words)
    return words if len(words) <= limit else words[: limit - 1] + "…"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or nothing if none is near."""
    import difflib

    spellings = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[:100].lower(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""
