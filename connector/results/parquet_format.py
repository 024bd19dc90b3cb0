"""Parquet, in two passes.

A column's type must be fixed before its first row is written, but SQLite, JSON and a plain
`numeric` reveal theirs only value by value. So rows rest in a scratch file until all are seen.
"""

import io
import pickle
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from connector.model.errors import InputError
from connector.results.spelling import kind_of, spell
from connector.results.spool import require_room
from connector.results.table import Column, Kind, Table

_ROW_GROUP_BYTES = 8 * 1024 * 1024
_NUMBERS = {Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT}
_ARROW_TYPES = {
    Kind.INTEGER: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Kind.BYTES: pa.binary(),
}


@dataclass
class _Survey:
    """What a column's values show about the type that holds them all exactly."""

    column: Column
    kinds: set[Kind] = field(default_factory=set)
    whole_digits: int = 1
    scale: int = 0
    largest_integer: int = 0

    def spell_all(self, values: Sequence[Any]) -> list[str | None]:
        texts = [None if value is None else spell(value) for value in values]
        if self.column.kind in (None, Kind.DECIMAL) and self.column.precision is None:
            for value, text in zip(values, texts, strict=True):
                if text is not None:
                    self._note(self.column.kind or kind_of(value), text)
        return texts

    def _note(self, kind: Kind, text: str) -> None:
        self.kinds.add(kind)
        if kind in _NUMBERS and (number := Decimal(text)).is_finite():
            self.whole_digits = max(self.whole_digits, number.adjusted() + 1)
            self.scale = max(self.scale, -int(number.as_tuple().exponent))
            if kind is Kind.INTEGER:
                self.largest_integer = max(self.largest_integer, abs(int(number) + (number < 0)))

    def arrow_type(self) -> Any:
        kinds = {self.column.kind} if self.column.kind else self.kinds
        if kinds == {Kind.INTEGER, Kind.FLOAT} and self.largest_integer < 2**53:
            return pa.float64()
        if len(kinds) == 1 and Kind.DECIMAL not in kinds and self.largest_integer < 2**63:
            return _ARROW_TYPES.get(next(iter(kinds)), pa.string())
        if kinds and kinds <= _NUMBERS:
            scale = self.scale if self.column.scale is None else self.column.scale
            precision = self.column.precision or max(self.whole_digits + scale, 38)
            if precision <= 76:
                return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
        return pa.string()


def _array(texts: list[str | None], target: Any) -> Any:
    try:
        if target.type == pa.bool_():
            return pa.array([None if text is None else text == "t" for text in texts], target.type)
        if target.type == pa.binary():
            return pa.array(
                [None if text is None else bytes.fromhex(text[2:]) for text in texts], target.type
            )
        if pa.types.is_time(target.type):
            stamps = pa.array([text and f"1970-01-01 {text}" for text in texts], pa.string())
            return stamps.cast(pa.timestamp("us")).cast(target.type)
        return pa.array(texts, pa.string()).cast(target.type)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"column {target.name} has a value that Parquet's {target.type} can't hold ({error}). "
            "Cast it to text in the query."
        ) from None


class _Sink(io.RawIOBase):
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(bytes(data))
        return len(data)


def write_parquet(table: Table, write: Callable[[bytes], object], scratch: Path, compression: str) -> None:
    surveys = [_Survey(column) for column in table.columns]
    with tempfile.TemporaryFile(dir=scratch) as resting:
        for batch in table.batches:
            require_room(scratch)
            columns = zip(surveys, zip(*batch, strict=True), strict=True)
            pickle.dump([survey.spell_all(values) for survey, values in columns], resting)
        end = resting.tell()
        resting.seek(0)
        schema = pa.schema([(survey.column.name, survey.arrow_type()) for survey in surveys])
        with pq.ParquetWriter(_Sink(write), schema, compression=compression) as writer:
            while resting.tell() < end:
                group, full_at = [], min(end, resting.tell() + _ROW_GROUP_BYTES)
                while resting.tell() < full_at:
                    group.append(pa.record_batch(list(map(_array, pickle.load(resting), schema)), schema))
                writer.write_table(pa.Table.from_batches(group))
