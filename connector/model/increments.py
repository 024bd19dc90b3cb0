"""Positions in the column that an incremental query follows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from connector.model.errors import InputError, quoted
from connector.model.parameters import Value, canonical
from connector.model.times import split_timestamp, with_decimals
from connector.model.units import parse_duration

Position = Decimal | datetime

_NUMBER = re.compile(r"[+-]?[0-9]{1,100}(\.[0-9]{1,100})?([eE][+-]?[0-9]{1,3})?")


def parse_position(text: str) -> Position:
    """A date counts as its midnight. A time keeps its offset, or its lack of one."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    try:
        return with_decimals(*split_timestamp(text))
    except InputError:
        raise InputError(f"{quoted(text)} is not a number, or an ISO 8601 date or time.") from None


def rank(position: Position) -> float:
    """Sorts as positions do, though near ones may tie."""
    if isinstance(position, Decimal):
        return float(position)
    return (position if position.tzinfo else position.replace(tzinfo=UTC)).timestamp()


def like(position: Position, sample: Position, zone: ZoneInfo) -> Position:
    """`position` with an offset if the column's values have one, and without if not."""
    if type(position) is not type(sample):
        raise InputError(f"the column has {quoted(sample)}, which can't be compared with {quoted(position)}.")
    if isinstance(position, datetime) and isinstance(sample, datetime):
        if sample.tzinfo and not position.tzinfo:
            return position.replace(tzinfo=zone)
        if position.tzinfo and not sample.tzinfo:
            return position.astimezone(zone).replace(tzinfo=None)
    return position


@dataclass(frozen=True)
class Incremental:
    column: str
    key: tuple[str, ...]
    start: str
    look_back: Decimal | timedelta

    @classmethod
    def parse(cls, column: str, key: tuple[str, ...], start: str, look_back: str | None) -> "Incremental":
        if isinstance(parse_position(start), datetime):
            return cls(column, key, start, timedelta(seconds=parse_duration(look_back or "0s")))
        if look_back and (not _NUMBER.fullmatch(look_back) or look_back.startswith("-")):
            raise InputError("incremental.start is a number, so incremental.look_back must be one too.")
        return cls(column, key, start, Decimal(look_back or 0))

    def window_start(self, position: Position) -> Position:
        return position - self.look_back if self.look_back else position  # type: ignore[operator]


def parameter_set(values: Mapping[str, Value]) -> str:
    """What a position is kept under. A list's order means nothing to `IN`."""
    return canonical(
        {
            name: sorted(set(value), key=str) if isinstance(value, list) else value
            for name, value in values.items()
        }
    )


@dataclass(frozen=True)
class Since:
    """The value of `:since`, which takes on the type of the column that it is compared with."""

    value: Decimal | datetime
