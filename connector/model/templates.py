"""Text with `{name}` or `{name:yyyyMMdd}` in it: a REST path, a file pattern or a file's name."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from connector.model.date_patterns import format_date
from connector.model.errors import InputError, suggestion
from connector.model.parameters import Parameter, Scalar, as_text

# The groups are the parameter's name and, if it has one, its date pattern.
PLACEHOLDER = re.compile(r"\{([^{}:]*)(?::([^{}]*))?\}")


def with_declared_names(key: str, template: str, parameters: Collection[Parameter]) -> str:
    """The template with each name spelled as it is declared. An undeclared one is an error."""
    declared = {parameter.name.lower(): parameter for parameter in parameters}

    def respell(match: re.Match[str]) -> str:
        name, pattern = match[1].strip().lower(), match[2]
        if name not in declared:
            names = [parameter.name for parameter in parameters]
            hint = suggestion(name, names) or f" Add param.{name} = TYPE."
            raise InputError(f"{key}: {match[0]} is not a declared parameter.{hint}")
        parameter = declared[name]
        if pattern is None:
            return "{" + parameter.name + "}"
        if parameter.type.kind not in ("date", "timestamp"):
            raise InputError(f"{key}: {match[0]} has a date pattern, but {parameter.name} is not a date.")
        try:
            format_date(datetime.now(UTC), pattern)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        return "{" + parameter.name + ":" + pattern + "}"

    return PLACEHOLDER.sub(respell, template)


def placeholder_text(value: Scalar, pattern: str | None, zone: ZoneInfo) -> str:
    """What stands in a placeholder's place, before any escaping. A pattern shows a time in `zone`."""
    if pattern is None or not isinstance(value, date):
        return as_text(value)
    if isinstance(value, datetime) and value.tzinfo:
        try:
            value = value.astimezone(zone)
        except OverflowError:
            raise InputError(f"{as_text(value)} is outside the years 1 to 9999 in {zone.key}.") from None
    return format_date(value, pattern)
