"""Blocks as COPY wrote them give what the same values give as rows."""

import io
import pickle

import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from connector.model.formats import CsvDialect, Format
from connector.results.blocks import ColumnBlock
from connector.results.copied import CopiedCsv, CopiedText
from connector.results.csv_format import csv_lines
from connector.results.table import Column, Kind, Table

VALUES = st.none() | st.sampled_from(["7", "\\N", "\\.", "\ufeff"]) | st.text('a東,"\\N\t\n\r\v ', max_size=4)
ROWS = st.integers(1, 3).flatmap(lambda width: st.lists(st.tuples(*[VALUES] * width), min_size=1, max_size=5))
ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\v": "\\v"})


def as_csv(rows):
    return CopiedCsv(csv_lines(rows), len(rows), len(rows[0]))


def as_text(rows):
    lines = ["\t".join("\\N" if value is None else value.translate(ESCAPES) for value in row) for row in rows]
    return CopiedText("".join(f"{line}\n" for line in lines).encode(), len(rows), len(rows[0]))


def by_column(rows):
    return ColumnBlock(list(zip(*rows, strict=True)))


@pytest.mark.parametrize("as_block", [as_csv, as_text, by_column])
@given(ROWS)
@example([("1,\n2", "7", '"'), ("a", "8", "b")])
def test_a_block_is_a_sequence_of_its_rows(as_block, rows):
    for index in range(len(rows[0])):
        assert list(as_block(rows).column(index)) == [row[index] for row in rows]
    block = pickle.loads(pickle.dumps(as_block(rows)))
    assert (list(block), block[-1], list(block[1:])) == (rows, rows[-1], rows[1:])


@settings(max_examples=60)
@given(ROWS)
@example([("\ufeff",), (None,), ("",), (None,)])
def test_every_format_reads_a_block_as_it_reads_rows(saver, rows):
    columns = [Column(f"c{index}", Kind.TEXT) for index in range(len(rows[0]))]
    for block in (as_csv(rows), as_text(rows)):
        for form in (Format(), Format("jsonl"), Format(dialect=CsvDialect(delimiter=";", null="N"))):
            assert saver.bytes(Table(columns, [block]), form) == saver.bytes(Table(columns, [rows]), form)
        table = pq.read_table(io.BytesIO(saver.bytes(Table(columns, [block]), Format("parquet"))))
        assert [tuple(row.values()) for row in table.to_pylist()] == rows
