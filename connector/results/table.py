"""The shapes in which a source hands over its data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

BATCH_ROWS = 256
BATCH_BYTES = 256 * 1024

Batch = Sequence[Sequence[Any]]


class Kind(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    BOOLEAN = "boolean"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    BYTES = "bytes"
    JSON = "json"


@dataclass(frozen=True)
class Column:
    """With a `kind`, a `str` value is that kind in PostgreSQL's spelling. Without, values speak."""

    name: str
    kind: Kind | None = None
    precision: int | None = None
    scale: int | None = None


@dataclass
class Table:
    columns: Sequence[Column]
    batches: Iterable[Batch]


@dataclass
class CsvStream:
    """CSV that the database spelled itself. `rows` is final once the chunks end."""

    chunks: Iterable[bytes | bytearray] = ()
    rows: int = 0


@dataclass
class Raw:
    """A reply to send as it came. `extension` suits its content, like `.xml`."""

    chunks: Iterable[bytes]
    content_type: str
    extension: str
