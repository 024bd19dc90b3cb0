"""Parquet, in two passes.

A column's type must be fixed before its first row is written, but SQLite, JSON and a plain
`numeric` reveal theirs only value by value. So rows rest in a scratch file until all are seen.
"""

import io
import pickle
import sys
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from connector.model.formats import Format
from connector.results.parquet_columns import Survey, as_array
from connector.results.spool import require_room
from connector.results.table import Table

_ROW_GROUP_BYTES = 8 * 1024 * 1024


class _Sink(io.RawIOBase):
    """The file that Arrow writes to."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(bytes(data))
        self.size += len(data)
        return len(data)


class ParquetRows:
    """A whole result in a scratch file. Any stretch of its rows can be written as a Parquet file."""

    def __init__(self, table: Table, form: Format, file: IO[bytes], folder: Path) -> None:
        self._file = file
        self._compression = "gzip" if form.compression == "gzip" else "snappy"
        # For each batch, and for the end: the number of its first row, and its place in the file.
        self._first_rows = array("q", [0])
        self._places = array("q", [0])
        surveys = [Survey(column) for column in table.columns]
        for batch in table.batches:
            require_room(folder)
            columns = zip(surveys, zip(*batch, strict=True), strict=True)
            pickle.dump([survey.spell_all(values) for survey, values in columns], file)
            self._first_rows.append(self.count + len(batch))
            self._places.append(file.tell())
        self._schema = pa.schema([(survey.column.name, survey.arrow_type()) for survey in surveys])

    @property
    def count(self) -> int:
        return self._first_rows[-1]

    @property
    def scratch_size(self) -> int:
        return self._places[-1]

    def write(
        self, first: int, count: int, write: Callable[[bytes], object], give_up_past: int = sys.maxsize
    ) -> int:
        """Returns how many rows the file has: fewer than `count` only if it grew past `give_up_past`."""
        sink, written = _Sink(write), 0
        with pq.ParquetWriter(sink, self._schema, compression=self._compression) as writer:
            for group in self._row_groups(first, first + count):
                writer.write_table(group)
                written += group.num_rows
                if sink.size > give_up_past:
                    break
        return written

    def _row_groups(self, first: int, end: int) -> Iterator[Any]:
        index = bisect_right(self._first_rows, first) - 1
        while self._first_rows[index] < end:
            batches = []
            full_at = self._places[index] + _ROW_GROUP_BYTES
            while self._first_rows[index] < end and self._places[index] < full_at:
                batches.append(self._batch(index, first, end))
                index += 1
            yield pa.Table.from_batches(batches)

    def _batch(self, index: int, first: int, end: int) -> Any:
        """Those rows of one batch that lie between `first` and `end`."""
        self._file.seek(self._places[index])
        offset = self._first_rows[index]
        wanted = slice(max(first - offset, 0), end - offset)
        columns = zip(pickle.load(self._file), self._schema, strict=True)
        return pa.record_batch([as_array(texts[wanted], target) for texts, target in columns], self._schema)


@contextmanager
def parquet_rows(table: Table, form: Format, scratch: Path) -> Iterator[ParquetRows]:
    with tempfile.TemporaryFile(dir=scratch) as file:
        yield ParquetRows(table, form, file, scratch)
