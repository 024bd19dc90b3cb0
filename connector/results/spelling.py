"""Values as text, the way PostgreSQL writes them."""

import math
from array import array
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from connector.model import exact_json
from connector.results.table import Kind


def spell_float(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if abs(value) < 1e15:
        return repr(value).removesuffix(".0")
    # Python turns to an exponent one digit later, and unlike PostgreSQL it will use digits that
    # lie exactly halfway to the next float.
    shortest, exact = Decimal(repr(value)), Fraction(value)
    neighbour = math.nextafter(value, math.inf if shortest > value else -math.inf)
    digits = len(shortest.normalize().as_tuple().digits)
    while math.isfinite(neighbour) and 2 * Fraction(shortest) == exact + Fraction(neighbour):
        shortest, digits = Decimal(f"{value:.{digits}e}"), digits + 1
    return format(shortest.normalize(), "e")


def spell_real(value: float) -> str:
    """A 32-bit float, in the fewest digits that give it back."""
    for digits in range(9):
        shortest = Decimal(f"{value:.{digits}e}")
        if array("f", [float(shortest)])[0] == value:
            break
    return f"{float(shortest):.{digits}e}" if abs(value) >= 1e6 else spell_float(float(shortest))


def _spell_clock(value: datetime | time) -> str:
    text = str(value.replace(tzinfo=None))
    if value.microsecond:
        text = text.rstrip("0")
    if value.utcoffset() is None:
        return text
    offset = value.strftime("%z")
    return text + ":".join([offset[:3], offset[3:5], offset[5:7]]).rstrip(":").removesuffix(":00")


def _spell_interval(value: timedelta) -> str:
    sign, size = "-" * (value < timedelta()), abs(value)
    clock = _spell_clock((datetime.min + timedelta(0, size.seconds, size.microseconds)).time())  # noqa: DTZ901
    if not size.days:
        return sign + clock
    days = f"{sign}{size.days} day{'' if value.days == size.days == 1 else 's'}"
    return days if clock == "00:00:00" else f"{days} {sign}{clock}"


def _spell_bytes(value: bytes) -> str:
    return "\\x" + value.hex()


_TYPES: dict[type, tuple[Kind, Callable[[Any], str]]] = {
    str: (Kind.TEXT, str),
    int: (Kind.INTEGER, str),
    float: (Kind.FLOAT, spell_float),
    bool: (Kind.BOOLEAN, lambda value: "t" if value else "f"),
    Decimal: (Kind.DECIMAL, lambda value: format(value, "f")),
    exact_json.Number: (Kind.DECIMAL, str),
    date: (Kind.DATE, str),
    time: (Kind.TIME, _spell_clock),
    datetime: (Kind.TIMESTAMP, _spell_clock),
    timedelta: (Kind.TEXT, _spell_interval),
    bytes: (Kind.BYTES, _spell_bytes),
    bytearray: (Kind.BYTES, _spell_bytes),
    memoryview: (Kind.BYTES, _spell_bytes),
    dict: (Kind.JSON, exact_json.dumps),
    exact_json.WithRepeats: (Kind.JSON, exact_json.dumps),
    list: (Kind.JSON, exact_json.dumps),
}
_OTHER = (Kind.TEXT, str)


def spell(value: object) -> str:
    return _TYPES.get(type(value), _OTHER)[1](value)


def kind_of(value: object) -> Kind:
    if isinstance(value, datetime) and value.tzinfo:
        return Kind.TIMESTAMPTZ
    if isinstance(value, exact_json.Number) and value.lstrip("-").isdigit():
        return Kind.INTEGER
    return _TYPES.get(type(value), _OTHER)[0]
