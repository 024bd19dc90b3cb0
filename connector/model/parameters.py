"""Parameter types, and turning what a request gives into typed values."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from connector.model.errors import InputError, quoted, suggestion
from connector.model.failures import HostTrouble
from connector.model.parameter_text import Typed, split_list, split_parameters
from connector.model.times import in_utc, split_timestamp, with_decimals
from connector.model.units import parse_boolean

Scalar = str | int | Decimal | bool | date | datetime
Value = Scalar | list[Scalar] | None


_DECIMAL = re.compile(r"[+-]?([0-9]{1,500}(\.[0-9]{0,500})?|\.[0-9]{1,500})([eE][+-]?[0-9]{1,3})?")
_MOST_UNKNOWN_NAMES_SHOWN = 5


class ConfiguredValueError(InputError, HostTrouble):
    """A default or fixed value can't be looked up or read just now. That is no fault of the request's."""


def _text(text: str, zone: ZoneInfo) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError("it holds a NUL or half of a Unicode character.")
    return str(text)


def _integer(text: str, zone: ZoneInfo) -> int:
    text = text.strip()
    if re.fullmatch(r"[+-]?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    raise InputError(f"{quoted(text)} is not a 64-bit integer like 1234, with no separators.")


def _decimal(text: str, zone: ZoneInfo) -> Decimal:
    if _DECIMAL.fullmatch(text.strip()):
        return Decimal(text.strip())
    raise InputError(f"{quoted(text)} is not a decimal like 1234.5, with a point and no separators.")


def _date(text: str, zone: ZoneInfo) -> date:
    try:
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text.strip()):
            return date.fromisoformat(text.strip())
    except ValueError:
        pass
    raise InputError(f"{quoted(text)} is not a date in the form YYYY-MM-DD.")


def _timestamp(text: str, zone: ZoneInfo) -> datetime:
    moment, decimals = split_timestamp(text)
    if decimals[6:].strip("0"):
        raise InputError(f"{quoted(text)} is finer than a microsecond. Give at most six decimals.")
    return in_utc(with_decimals(moment, decimals), zone)


_READERS: dict[str, Callable[[str, ZoneInfo], Scalar]] = {
    "text": _text,
    "integer": _integer,
    "decimal": _decimal,
    "boolean": lambda text, zone: parse_boolean(text),
    "date": _date,
    "timestamp": _timestamp,
}


def as_text(value: Scalar) -> str:
    """The spelling that reads back as the same value."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    return format(value, "f") if isinstance(value, Decimal) else str(value)


@dataclass(frozen=True)
class ParameterType:
    """What `param.NAME` declares, like `optional list of date`."""

    kind: str
    is_list: bool = False
    optional: bool = False

    @classmethod
    def parse(cls, text: str) -> "ParameterType":
        match = re.fullmatch(r"(optional )?(list of )?(\w+)", " ".join(text.lower().split()))
        if not match or match[3] not in _READERS:
            raise InputError(
                f"{quoted(text)} is not a parameter type. Use {', '.join(_READERS)}, "
                "'list of TYPE' or 'optional TYPE'."
            )
        return cls(kind=match[3], is_list=bool(match[2]), optional=bool(match[1]))

    def __str__(self) -> str:
        text = f"list of {self.kind}" if self.is_list else self.kind
        return f"optional {text}" if self.optional else text

    def read(self, given: Any, zone: ZoneInfo) -> Value:
        """Takes text, a JSON value or a formula's result. Timestamps come back in UTC."""
        blank = given == "" and self.kind != "text" and not self.is_list
        if given is None or (blank and self.optional):
            if not self.optional:
                raise InputError("it can't be null.")
            return None
        if not self.is_list:
            return self._read_one(given.whole() if isinstance(given, Typed) else given, zone)
        items = split_list(given) if isinstance(given, str) else given
        if not isinstance(items, list):
            items = [items]
        return [self._read_one(item, zone) for item in items]

    def _read_one(self, given: Any, zone: ZoneInfo) -> Scalar:
        if isinstance(given, datetime) and self.kind == "date":
            return (given.astimezone(zone) if given.tzinfo else given).date()
        if type(given) is date and self.kind == "timestamp":
            return in_utc(datetime.combine(given, time(), zone), zone)
        if isinstance(given, Decimal) and self.kind == "integer" and given == given.to_integral_value():
            given = given.to_integral_value()
        if not isinstance(given, Scalar | float):
            raise InputError("it must be a single value, not a list, an object or null.")
        text = repr(given) if isinstance(given, float) else as_text(given)
        return _READERS[self.kind](text, zone)


@dataclass(frozen=True)
class Parameter:
    """One of a query's parameters, with the value that the query's file gives it, if any."""

    name: str
    type: ParameterType
    default: str | None = None
    look_up: Callable[[], str] | None = None  # where the default is a reference, like ${env:NAME}
    fixed: bool = False  # always has its default: no request can set it, and the catalog leaves it out

    @property
    def required(self) -> bool:
        return self.default is None and not self.type.optional

    def configured_value(self, zone: ZoneInfo) -> Value:
        """Its value when none is given. An error never shows one that is fixed or looked up."""
        if self.default is None:
            return self.type.read(None, zone)
        text = self.look_up() if self.look_up else Typed(self.default)
        try:
            return self.type.read(text, zone)
        except InputError:
            if self.fixed or self.look_up:
                raise InputError(f"its value can't be read as {self.type}.") from None
            raise


def settable(declared: Sequence[Parameter]) -> list[str]:
    """The names that a request or a job may give. To them, a fixed parameter doesn't exist."""
    return [parameter.name for parameter in declared if not parameter.fixed]


def bind(declared: Sequence[Parameter], given: Mapping[str, Any], zone: ZoneInfo) -> dict[str, Value]:
    """A typed value for every declared parameter, or an error that lists all that is wrong."""
    problems = _unknown_names(settable(declared), given)
    offered = {name.lower(): value for name, value in given.items()}
    values: dict[str, Value] = {}
    left_out = []
    for parameter in declared:
        label = f"parameter {parameter.name} ({parameter.type})"
        if parameter.name.lower() in offered and not parameter.fixed:
            try:
                values[parameter.name] = parameter.type.read(offered[parameter.name.lower()], zone)
            except InputError as error:
                problems.append(f"{label}: {error}")
        elif parameter.required:
            problems.append(f"{label} is missing.")
        else:
            left_out.append(parameter)
    if problems:
        raise InputError(" Also, ".join(problems))
    for parameter in left_out:
        try:
            values[parameter.name] = parameter.configured_value(zone)
        except InputError as error:
            label = "a fixed parameter" if parameter.fixed else f"default.{parameter.name}"
            raise ConfiguredValueError(f"{label}: {error}") from None
    return {parameter.name: values[parameter.name] for parameter in declared}


def _unknown_names(known: Sequence[str], given: Mapping[str, Any]) -> list[str]:
    lower_case = {name.lower() for name in known}
    unknown = [name for name in given if name.lower() not in lower_case]
    takes = f" The query takes {', '.join(known) or 'none'}."
    return [
        f"parameter {quoted(name)} is unknown.{suggestion(name, known) or takes}"
        for name in unknown[:_MOST_UNKNOWN_NAMES_SHOWN]
    ]


def bind_text(declared: Sequence[Parameter], text: str, zone: ZoneInfo) -> dict[str, Value]:
    return bind(declared, split_parameters(text, settable(declared)), zone)


def canonical(values: Mapping[str, Value]) -> str:
    """One JSON spelling for one set of typed values, however they were written."""

    def spell(value: Value) -> Any:
        if isinstance(value, list):
            return [spell(item) for item in value]
        if isinstance(value, Decimal) and "." in as_text(value):
            return as_text(value).rstrip("0").rstrip(".")
        return None if value is None else as_text(value)

    spelled = {name.lower(): spell(value) for name, value in values.items()}
    return json.dumps(spelled, sort_keys=True, ensure_ascii=False)
