"""What each kind of database provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any
from zoneinfo import ZoneInfo

from connector.results.table import BATCH_BYTES, BATCH_ROWS, Batch, CsvStream, Table
from connector.sources.base import Extraction
from connector.sources.sql.address import Address

LOGIN_HINT = "Check the source's url, username and password."
REACH_HINT = "Check that the server is up, and the source's url."
NO_ROWS = "the statement gives no result to send. A query is a single SELECT."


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
    """Sizes each batch by the rows before it, so that wide rows take no more memory than narrow."""
    size = 1
    while batch := fetch(size):
        sample = batch[:: len(batch) // 8 + 1]
        width = sum(len(value) if isinstance(value, str | bytes) else 16 for row in sample for value in row)
        size = max(1, min(size * 8, BATCH_ROWS, BATCH_BYTES * len(sample) // (width + 1)))
        yield batch
