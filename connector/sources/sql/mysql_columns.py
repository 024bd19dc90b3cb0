"""Turns MySQL's spelling of each column type into PostgreSQL's."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from pymysql.constants import FIELD_TYPE, FLAG

from connector.results.spelling import spell, spell_float, spell_real
from connector.results.table import Column, Kind
from connector.sources.base import SourceError

_BINARY_CHARSET = 63
_INTEGERS = {getattr(FIELD_TYPE, name) for name in ("TINY", "SHORT", "INT24", "LONG", "LONGLONG", "YEAR")}


@dataclass(frozen=True)
class Reading:
    """`select` is the expression to ask for, where the server's own text would lose something."""

    column: Column
    respell: Callable[[Any], Any] | None = None
    select: str = "{}"


def _trim_decimals(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def _boolean(column: str, text: str) -> str:
    if text not in ("0", "1"):
        raise SourceError(
            f"column {column} is a TINYINT(1), so a boolean, but holds {text}. Select {column} + 0."
        )
    return "t" if text == "1" else "f"


def _from_epoch(zone: ZoneInfo, text: str) -> str:
    seconds, _, decimals = text.partition(".")
    return spell(datetime.fromtimestamp(int(seconds), zone).replace(microsecond=int(decimals.ljust(6, "0"))))


def _number(field: Any) -> Reading:
    name, unsigned, padded = field.name, field.flags & FLAG.UNSIGNED, field.flags & FLAG.ZEROFILL
    if field.type_code == FIELD_TYPE.TINY and field.length == 1:
        return Reading(Column(name, Kind.BOOLEAN), partial(_boolean, name))
    if field.type_code in _INTEGERS:
        kind = Kind.DECIMAL if field.type_code == FIELD_TYPE.LONGLONG and unsigned else Kind.INTEGER
        return Reading(Column(name, kind), int if padded else None)
    digits = field.length - (field.scale > 0) - (not unsigned)  # less the point and the sign
    return Reading(
        Column(name, Kind.DECIMAL, max(digits, field.scale, 1), field.scale), Decimal if padded else None
    )


def reading(field: Any, zone: ZoneInfo) -> Reading:
    name, code = field.name, field.type_code
    if code in _INTEGERS or code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        return _number(field)
    match code:
        case FIELD_TYPE.DOUBLE:
            return Reading(Column(name, Kind.FLOAT), lambda text: spell_float(float(text)))
        case FIELD_TYPE.FLOAT:  # its own text has only six digits
            return Reading(
                Column(name, Kind.FLOAT), lambda text: spell_real(float(text)), "CAST({} AS DOUBLE)"
            )
        case FIELD_TYPE.DATE:
            return Reading(Column(name, Kind.DATE))
        case FIELD_TYPE.TIME:
            return Reading(Column(name, Kind.TIME), _trim_decimals)
        case FIELD_TYPE.DATETIME:
            return Reading(Column(name, Kind.TIMESTAMP), _trim_decimals)
        case FIELD_TYPE.TIMESTAMP if zone.key == "UTC":
            return Reading(Column(name, Kind.TIMESTAMPTZ), lambda text: _trim_decimals(text) + "+00")
        case FIELD_TYPE.TIMESTAMP:  # its own text has no offset, and so is ambiguous for an hour a year
            return Reading(Column(name, Kind.TIMESTAMPTZ), partial(_from_epoch, zone), "UNIX_TIMESTAMP({})")
        case FIELD_TYPE.JSON:
            return Reading(Column(name, Kind.JSON))
        case FIELD_TYPE.BIT if field.length == 1:  # sent as bytes from a table, but as digits from max()
            return Reading(Column(name, Kind.BOOLEAN), partial(_boolean, name), "{} + 0")
        case FIELD_TYPE.BIT:
            return Reading(Column(name, Kind.TEXT), lambda text: f"{int(text):0{field.length}b}", "{} + 0")
    binary = field.charsetnr == _BINARY_CHARSET and code != FIELD_TYPE.NULL
    return Reading(Column(name, Kind.BYTES if binary else Kind.TEXT))
