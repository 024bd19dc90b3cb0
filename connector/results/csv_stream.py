"""Finds the rows in CSV that a database wrote, without reading their fields.

A line end ends a row unless it is inside quotes, which is so after an odd number of them.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from connector.results.copied import csv_row_sizes
from connector.results.lines import LineFile, Lines
from connector.results.table import CsvStream

_ALL_BUT_QUOTES_AND_LINE_ENDS = bytes(set(range(256)) - set(b'"\n'))


def stream_as_lines(stream: CsvStream) -> LineFile:
    blocks = _counted_rows(stream) if stream.counts_each_chunk else _whole_rows(stream.chunks)
    first = next(blocks, None)
    if first is None:
        return LineFile(b"", [])
    header_size = next(iter(first.sizes()))
    rest = _lines(first.data[header_size:], first.count - 1)
    return LineFile(bytes(first.data[:header_size]), chain([rest], blocks))


def _counted_rows(stream: CsvStream) -> Iterator[Lines]:
    rows_before = -1  # so that the header counts as a line
    for chunk in stream.chunks:
        if chunk:
            yield _lines(chunk, stream.rows - rows_before)
            rows_before = stream.rows


def _whole_rows(chunks: Iterable[bytes | bytearray]) -> Iterator[Lines]:
    """A chunk may end anywhere, so what follows its last whole row waits for the next."""
    unfinished: bytes | bytearray = b""
    for chunk in chunks:
        data = unfinished + chunk if unfinished else chunk
        # Two quotes in a row change nothing. Without them, most chunks have only their line ends left.
        marks = data.translate(None, _ALL_BUT_QUOTES_AND_LINE_ENDS).replace(b'""', b"")
        stretches = marks.split(b'"')
        count = sum(map(len, stretches[::2]))
        ends_with_a_row = len(stretches) % 2 == 1 and data.endswith(b"\n")
        if ends_with_a_row:
            unfinished = b""
        else:
            size = sum(csv_row_sizes(data))
            data, unfinished = data[:size], data[size:]
        if count:
            yield _lines(data, count)
    if unfinished:  # the last row has no line end
        yield Lines(unfinished, 1, lambda: [len(unfinished)])


def _lines(data: bytes | bytearray, count: int) -> Lines:
    return Lines(data, count, partial(csv_row_sizes, data))
