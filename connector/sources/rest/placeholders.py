"""Puts parameters' values where a query's path, body and headers have `{name}`."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

from connector.model.errors import quoted
from connector.model.increments import Since
from connector.model.parameters import Parameter, ParameterType
from connector.model.templates import placeholder_text, with_declared_names
from connector.sources.base import SourceError

# Stricter than in a path, since JSON and GraphQL have braces of their own. The groups are name and pattern.
AMID_BRACES = re.compile(r"\{([^\W\d]\w*)(?::([yYMdDHms'][^{}\"]*))?\}")

_UTC = ZoneInfo("UTC")


def checked(key: str, template: str, parameters: Collection[Parameter]) -> str:
    """The template with each name as it is declared. `since` is declared as text, but may be a time."""
    as_time = ParameterType("timestamp")
    declared = [replace(each, type=as_time) if each.name == "since" else each for each in parameters]
    return with_declared_names(key, template, declared)


def checked_amid_braces(key: str, template: str, parameters: Collection[Parameter]) -> str:
    return AMID_BRACES.sub(lambda placeholder: checked(key, placeholder[0], parameters), template)


@dataclass(frozen=True)
class Values:
    """A query's parameters, and the zone in which a pattern shows a time."""

    by_name: Mapping[str, Any]
    zone: ZoneInfo

    def typed(self, placeholder: re.Match[str]) -> Any:
        """A value, a list of them, or None. With a pattern, the values are text."""
        value = self.by_name[placeholder[1]]
        if isinstance(value, Since):
            value = value.value
        pattern = placeholder[2]
        if pattern is None or value is None:
            return value
        if isinstance(value, list):
            return [self._patterned(item, pattern) for item in value]
        return self._patterned(value, pattern)

    def texts(self, placeholder: re.Match[str]) -> list[str]:
        """One for each item of a list, and none for a parameter that is left out."""
        value = self.typed(placeholder)
        if value is None:
            return []
        items = value if isinstance(value, list) else [value]
        return [placeholder_text(item, None, self.zone) for item in items]

    def in_text(self, template: str, check: Callable[[re.Match[str], str], str]) -> str:
        """Fills in a header or a JSON string. `check` is given each value's text, and returns what to use."""

        def fill(placeholder: re.Match[str]) -> str:
            if self.typed(placeholder) is None:
                raise SourceError(
                    f"parameter {placeholder[1]} is part of a longer text, so it can't be left out."
                )
            return ",".join(check(placeholder, text) for text in self.texts(placeholder))

        return AMID_BRACES.sub(fill, template)

    def are_left_out(self, template: str) -> bool:
        """Whether the template is one placeholder alone, whose optional parameter is left out."""
        placeholder = AMID_BRACES.fullmatch(template)
        return placeholder is not None and self.typed(placeholder) is None

    def _patterned(self, value: Any, pattern: str) -> str:
        # A Z at the end says that the time is in UTC, so it had better be.
        zone = _UTC if pattern.rstrip("'").endswith("Z") else self.zone
        return placeholder_text(value, pattern, zone)


def quote_around(placeholder: re.Match[str]) -> str | None:
    """The quotation mark that a placeholder stands inside, as in `name eq '{name}'`."""
    before = placeholder.string[: placeholder.start()]
    after = placeholder.string[placeholder.end() :]
    for mark in "'\"":
        if before.count(mark) % 2 and mark in after:
            return mark
    return None


def kept_in_quotes(placeholder: re.Match[str], text: str) -> str:
    """Each API's own language escapes quotes in its own way, so a value that could end them is refused."""
    mark = quote_around(placeholder)
    if mark and (mark in text or "\\" in text):
        raise SourceError(
            f"parameter {placeholder[1]} goes between quotes, so it can't have {mark} or a backslash in it: "
            f"{quoted(text)}."
        )
    return text
