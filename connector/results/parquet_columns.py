"""Chooses a Parquet type for each column, and turns its values into that type."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa

from connector.model.errors import InputError, quoted
from connector.model.moments import Moment
from connector.results.spelling import TRUTHS, kind_of, spell_column
from connector.results.table import Column, Kind

_NUMBERS = {Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT}
_TIMES = {Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ}
_FINER_THAN_A_MICROSECOND = re.compile(r"\.\d{7}")
_DECIMALS_IN_UNIT = {"us": 6, "ns": 9}


def _plain_type(kind: Kind, time_unit: str) -> Any:
    types = {
        Kind.INTEGER: pa.int64(),
        Kind.FLOAT: pa.float64(),
        Kind.BOOLEAN: pa.bool_(),
        Kind.DATE: pa.date32(),
        Kind.TIME: pa.time64(time_unit),
        Kind.TIMESTAMP: pa.timestamp(time_unit),
        Kind.TIMESTAMPTZ: pa.timestamp(time_unit, "UTC"),
        Kind.BYTES: pa.binary(),
    }
    return types.get(kind, pa.string())


@dataclass
class Survey:
    """What a column's values show about the type that holds them all exactly."""

    column: Column
    kinds: set[Kind] = field(default_factory=set)
    whole_digits: int = 1
    scale: int = 0
    largest_integer: int = 0
    all_finite: bool = True
    time_unit: str = "us"

    def spell_all(self, values: Sequence[Any]) -> list[str | None]:
        """Takes note of the values, and returns them as text."""
        texts = list(spell_column(values, set(map(type, values))))
        declared = self.column.kind
        if declared is None or (declared is Kind.DECIMAL and not self._is_sized()):
            for value, text in zip(values, texts, strict=True):
                if text is not None:
                    self._note(declared or kind_of(value), text)
        elif declared in _TIMES and _FINER_THAN_A_MICROSECOND.search(" ".join(filter(None, texts))):
            self.time_unit = "ns"
        return texts

    def _is_sized(self) -> bool:
        """Whether the source gave a precision and a scale that Parquet can take."""
        precision, scale = self.column.precision, self.column.scale
        return bool(precision and scale is not None and 0 <= scale <= precision)

    def _note(self, kind: Kind, text: str) -> None:
        self.kinds.add(kind)
        if kind not in _NUMBERS:
            return
        number = Decimal(text)
        if number.is_finite():
            self.whole_digits = max(self.whole_digits, number.adjusted() + 1)
            self.scale = max(self.scale, -int(number.as_tuple().exponent))
        else:
            self.all_finite = False
        if kind is Kind.INTEGER:
            # Integers reach one further below zero than above it.
            integer = int(number)
            self.largest_integer = max(self.largest_integer, integer, -integer - 1)

    def arrow_type(self) -> Any:
        kinds = {self.column.kind} if self.column.kind else self.kinds
        if kinds == {Kind.INTEGER, Kind.FLOAT} and self.largest_integer < 2**53:
            return pa.float64()
        if len(kinds) == 1 and Kind.DECIMAL not in kinds and self.largest_integer < 2**63:
            return _plain_type(next(iter(kinds)), self.time_unit)
        # A decimal has no infinity. Where the source declares one, its type must not change unseen.
        if kinds and kinds <= _NUMBERS and (self.all_finite or self.column.kind):
            return self._decimal_type()
        return pa.string()

    def _decimal_type(self) -> Any:
        if self._is_sized():
            precision, scale = self.column.precision or 0, self.column.scale
        else:
            precision, scale = max(self.whole_digits + self.scale, 38), self.scale
        if precision <= 38:
            return pa.decimal128(precision, scale)
        if precision <= 76:
            return pa.decimal256(precision, scale)
        return pa.string()


def as_array(texts: Sequence[str | None], target: Any) -> Any:
    """The values in the type of `target`, a field of the schema."""
    try:
        return _converted(texts, target.type)
    except (ValueError, OverflowError) as error:  # Arrow's own errors are ValueErrors
        raise InputError(
            f"column {target.name} has a value that Parquet's {target.type} can't hold ({error}). "
            "Cast it to text in the query."
        ) from None


def _converted(texts: Sequence[str | None], arrow_type: Any) -> Any:
    if arrow_type == pa.bool_():
        return pa.array([None if text is None else _truth(text) for text in texts], arrow_type)
    if arrow_type == pa.binary():
        return pa.array([None if text is None else bytes.fromhex(text[2:]) for text in texts], arrow_type)
    if pa.types.is_time(arrow_type):
        stamps = pa.array([None if text is None else f"1970-01-01 {text}" for text in texts], pa.string())
        return stamps.cast(pa.timestamp(arrow_type.unit)).cast(arrow_type)
    try:
        return pa.array(texts, pa.string()).cast(arrow_type)
    except pa.ArrowInvalid:
        if not pa.types.is_temporal(arrow_type):
            raise
    # Arrow can hold these but not read them: an offset with seconds, or a year BC or after 9999.
    return pa.array([None if text is None else _since_1970(text, arrow_type) for text in texts], arrow_type)


def _truth(text: str) -> bool:
    if text not in TRUTHS:
        raise ValueError(f"{quoted(text)} is neither true nor false")
    return TRUTHS[text]


def _since_1970(text: str, arrow_type: Any) -> int:
    """In days for a date, and in the type's unit for a timestamp."""
    try:
        moment = Moment.parse(text)
        seconds = moment.epoch_seconds()
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a day of the calendar") from None
    if pa.types.is_date(arrow_type):
        if moment.hour:
            raise ValueError(f"{quoted(text)} has a time of day")
        return seconds // 86400
    if bool(moment.offset) != bool(arrow_type.tz):
        raise ValueError(f"{quoted(text)} differs from the type in having a zone or not")
    decimals = _DECIMALS_IN_UNIT[arrow_type.unit]
    if moment.fraction[decimals:].strip("0"):
        raise ValueError(f"{quoted(text)} has too many decimals")
    count: int = seconds * 10**decimals + int(moment.fraction[:decimals].ljust(decimals, "0"))
    if not -(2**63) <= count < 2**63:
        raise ValueError(f"{quoted(text)} is too far from 1970")
    return count
