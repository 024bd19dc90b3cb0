"""Writes a source's data in the format that its query asks for."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from connector.model.errors import InputError
from connector.model.formats import Format
from connector.results.csv_format import write_csv
from connector.results.jsonl_format import write_jsonl
from connector.results.table import Batch, CsvStream, Raw, Table
from connector.support.extras import needing

Write = Callable[[Any], object]


def write_result(data: Table | CsvStream | Raw, form: Format, write: Write, scratch: Path) -> int:
    """Streams `data` to `write` and returns the number of rows. A Raw has none."""
    with _compressed(write, form) as output:
        if isinstance(data, Raw):
            for piece in data.chunks:
                output(piece)
            return 0
        if isinstance(data, CsvStream):
            for chunk in data.chunks:
                output(chunk)
            return data.rows
        rows = 0

        def counted() -> Iterator[Batch]:
            nonlocal rows
            for batch in filter(None, data.batches):
                rows += len(batch)
                yield batch

        _write_table(Table(data.columns, counted()), form, output, scratch)
        return rows


def _write_table(table: Table, form: Format, write: Write, scratch: Path) -> None:
    if form.name == "csv":
        write_csv(table, write)
        return
    for name, count in Counter(column.name for column in table.columns).items():
        if count > 1:
            raise InputError(
                f"two columns are named {name}, which {form.name} can't hold. Rename one with AS."
            )
    if form.name == "jsonl":
        write_jsonl(table, write)
        return
    with needing("parquet"):
        from connector.results.parquet_format import write_parquet
    write_parquet(table, write, scratch, "gzip" if form.compression == "gzip" else "snappy")


@contextmanager
def _compressed(write: Write, form: Format) -> Iterator[Write]:
    if not form.gzipped:
        yield write
        return
    from isal import isal_zlib

    gzip = isal_zlib.compressobj(wbits=31)
    yield lambda data: write(gzip.compress(data))
    write(gzip.flush())
