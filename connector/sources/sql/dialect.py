"""What each kind of database provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any
from zoneinfo import ZoneInfo

from connector.results.table import BATCH_BYTES, BATCH_ROWS, Batch, CsvStream, Table
from connector.sources.base import Extraction
from connector.sources.sql.address import Address

LOGIN_HINT = "Check the source's url, username and password."
REACH_HINT = "Check that the server is up, and the source's url."
NO_ROWS = "the statement gives no result to send. A query is a single SELECT."
_LONGEST_STEP = 32


class Database(ABC):
    """An open, read-only connection."""

    @abstractmethod
    def __init__(self, address: Address, zone: ZoneInfo) -> None: ...

    @abstractmethod
    def read(self, extraction: Extraction) -> AbstractContextManager[Table | CsvStream]: ...

    @abstractmethod
    def check(self, extraction: Extraction) -> None: ...

    @abstractmethod
    def tables(self) -> list[str]: ...

    @abstractmethod
    def cancel(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def reusable(self) -> bool:
        """Whether the next query can use this connection, which a restart may have dropped."""
        return False


def in_batches(fetch: Callable[[int], Sequence[Sequence[Any]]]) -> Iterator[Batch]:
    """Fetches a few rows at a time and weighs them, so that wide rows take no more memory than narrow."""
    batch: list[Sequence[Any]] = []
    step, weight = 1, 0
    while rows := fetch(step):
        width = 1 + sum([len(value) if isinstance(value, str | bytes) else 16 for value in rows[-1]])
        batch += rows
        weight += width * len(rows)
        step = max(1, min(step * 2, _LONGEST_STEP, BATCH_BYTES // width))
        if len(batch) >= BATCH_ROWS or weight >= BATCH_BYTES:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def converted(batches: Iterable[Batch], converters: Mapping[int, Callable[[Any], Any]]) -> Iterator[Batch]:
    """Passes each value through its column's converter, if it has one. NULL stays NULL."""
    if not converters:
        yield from batches
        return
    for batch in batches:
        columns: list[Sequence[Any]] = list(zip(*batch, strict=True))
        for index, convert in converters.items():
            columns[index] = [None if value is None else convert(value) for value in columns[index]]
        yield list(zip(*columns, strict=True))
