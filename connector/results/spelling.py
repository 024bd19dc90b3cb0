"""Values as text, the way PostgreSQL writes them."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import repeat
from types import NoneType
from typing import Any

import orjson

from connector.model import exact_json
from connector.model.errors import InputError
from connector.results.table import Kind

# How a value in a boolean column may be spelled.
TRUTHS = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
_JSON_AS_THEY_ARE = (str, int, NoneType)

# Takes values of one kind in PostgreSQL's spelling, and gives them as a format writes them.
Rewrite = Callable[[Kind, Sequence[str]], Sequence[str]]


def spell_float(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if abs(value) < 1e15:
        return float.__repr__(value).removesuffix(".0")
    # Python turns to an exponent one digit later. And unlike PostgreSQL, it will use digits that
    # lie exactly halfway to the next float.
    shortest = Decimal(float.__repr__(value))
    neighbour = math.nextafter(value, math.inf if shortest > value else -math.inf)
    digits = len(shortest.normalize().as_tuple().digits)
    while math.isfinite(neighbour) and 2 * Fraction(shortest) == Fraction(value) + Fraction(neighbour):
        shortest = Decimal(f"{value:.{digits}e}")
        digits += 1
    return format(shortest.normalize(), "e")


def spell_floats(values: Sequence[float]) -> list[str]:
    """orjson finds the same digits ten times as fast. It differs on NaN, and on when to use an exponent."""
    listed = orjson.dumps(values).decode()[1:-1] + ","
    is_odd = "null" in listed or "e" in listed or "0.0000" in listed
    if is_odd or not values or max(values) >= 1e15 or min(values) <= -1e15:
        return list(map(spell_float, values))
    return listed.replace(".0,", ",").split(",")[:-1]


def spell_real(value: float) -> str:
    """A 32-bit float, in the fewest digits that give it back."""
    if not math.isfinite(value):
        return spell_float(value)
    for decimals in range(9):
        text = f"{value:.{decimals}e}"
        if _reads_back_as_real(float(text), value):
            break
    return text if abs(value) >= 1e6 else spell_float(float(text))


def _reads_back_as_real(number: float, real: float) -> bool:
    """PostgreSQL never uses digits that lie halfway between two floats, so both sides must agree."""
    if number == real:
        return True
    below, above = array("f", [math.nextafter(number, -math.inf), math.nextafter(number, math.inf)])
    return below == above == real


def _spell_boolean(value: bool) -> str:
    return "t" if value else "f"


def _spell_decimal(value: Decimal) -> str:
    return format(value, "f")


def _spell_clock(value: datetime | time) -> str:
    text = str(value.replace(tzinfo=None))
    if "." in text:
        text = text.rstrip("0")
    offset = value.strftime("%z") if value.tzinfo else ""
    hours, minutes, seconds = offset[:3], offset[3:5], offset[5:7]
    if seconds:
        return f"{text}{hours}:{minutes}:{seconds}"
    if minutes not in ("", "00"):
        return f"{text}{hours}:{minutes}"
    return text + hours


def _spell_interval(value: timedelta) -> str:
    sign = "-" if value < timedelta() else ""
    size = abs(value)
    minutes, seconds = divmod(size.seconds, 60)
    clock = _spell_clock(time(minutes // 60, minutes % 60, seconds, size.microseconds))
    if not size.days:
        return sign + clock
    days = "1 day" if size.days == 1 and not sign else f"{sign}{size.days} days"
    return days if clock == "00:00:00" else f"{days} {sign}{clock}"


def _spell_bytes(value: bytes) -> str:
    return "\\x" + value.hex()


def spell_json(value: object) -> str:
    """Valid JSON, whatever a driver has put into an array or an object."""
    try:
        return _json(value)
    except RecursionError:
        raise InputError("the JSON is nested too deeply.") from None


def _json(value: object) -> str:
    if isinstance(value, exact_json.Number):
        return value
    if isinstance(value, _JSON_AS_THEY_ARE) or (isinstance(value, float) and math.isfinite(value)):
        return exact_json.quote(value)
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, exact_json.WithRepeats) else value.items()
        return "{" + ",".join([f"{exact_json.quote(spell(key))}:{_json(item)}" for key, item in pairs]) + "}"
    if isinstance(value, list | tuple | array):
        return "[" + ",".join([_json(item) for item in value]) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return spell(value)
    return exact_json.quote(spell(value))


_TYPES: dict[type, tuple[Kind, Callable[[Any], str]]] = {
    str: (Kind.TEXT, str),
    int: (Kind.INTEGER, int.__repr__),
    float: (Kind.FLOAT, spell_float),
    bool: (Kind.BOOLEAN, _spell_boolean),
    Decimal: (Kind.DECIMAL, _spell_decimal),
    exact_json.Number: (Kind.DECIMAL, str),
    date: (Kind.DATE, date.isoformat),
    time: (Kind.TIME, _spell_clock),
    datetime: (Kind.TIMESTAMP, _spell_clock),
    timedelta: (Kind.TEXT, _spell_interval),
    bytes: (Kind.BYTES, _spell_bytes),
    bytearray: (Kind.BYTES, _spell_bytes),
    memoryview: (Kind.BYTES, _spell_bytes),
    dict: (Kind.JSON, spell_json),
    list: (Kind.JSON, spell_json),
    tuple: (Kind.JSON, spell_json),
    array: (Kind.JSON, spell_json),
    object: (Kind.TEXT, str),
}


@cache
def _treatment(value_type: type) -> tuple[Kind, Callable[[Any], str]]:
    """A driver's own subclass is treated as the type that it builds on."""
    return next(_TYPES[base] for base in value_type.__mro__ if base in _TYPES)


def spell(value: object) -> str:
    value_type: type = type(value)
    return _treatment(value_type)[1](value)


def joined_text(values: Sequence[Any]) -> str | None:
    """None unless each value is a `str`. Joining them is the quickest way to tell."""
    try:
        return "".join(values)
    except TypeError:
        return None


def spell_column(
    values: Sequence[Any],
    declared: Kind | None = None,
    rewrite: Rewrite = lambda kind, texts: texts,
    null: Any = None,
) -> Sequence[Any]:
    """A text for each value, and `null` for each NULL. The values of each type are spelled together."""
    if declared and joined_text(values) is not None:
        return rewrite(declared, values)
    types = set(map(type, values))

    def spell_alike(alike: Sequence[Any], value_type: type) -> Sequence[str]:
        kind, spell_one = _treatment(value_type)
        if value_type is float:
            alike = spell_floats(alike)
        elif value_type is int:
            alike = list(map(repr, alike))
        elif value_type is not str:
            alike = list(map(spell_one, alike))
        return rewrite(declared or kind, alike)

    if len(types) == 1 and NoneType not in types:
        return spell_alike(values, types.pop())
    texts: dict[type, Iterator[Any]] = {NoneType: repeat(null)}
    for value_type in types - {NoneType}:
        alike = [value for value in values if type(value) is value_type]
        texts[value_type] = iter(spell_alike(alike, value_type))
    return [next(texts[type(value)]) for value in values]


def kind_of(value: object) -> Kind:
    """The values of some types may be of two kinds."""
    if isinstance(value, datetime) and value.tzinfo:
        return Kind.TIMESTAMPTZ
    if isinstance(value, time) and value.tzinfo:
        return Kind.TEXT
    if isinstance(value, exact_json.Number) and value.lstrip("-").isdigit():
        return Kind.INTEGER
    value_type: type = type(value)
    return _treatment(value_type)[0]
