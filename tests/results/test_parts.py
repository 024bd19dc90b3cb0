"""A result that is cut into parts, in every format."""

import gzip
import io
import os
import random
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connector.model.errors import InputError
from connector.model.formats import CsvDialect, Encoding, Format
from connector.results.copied import CopiedCsv
from connector.results.csv_format import csv_lines
from connector.results.table import Column, Table
from tests.support.site import parse_csv

FORMS = [
    Format(name, packing) for name in ("csv", "jsonl", "text", "parquet") for packing in ("none", "gzip")
]
every_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: f"{form.name}-{form.compression}")
AWKWARD = st.lists(st.none() | st.text('a,"\n\ré', max_size=6), max_size=25)


def table(texts):
    rows = [[text] for text in texts]
    return Table([Column("a\nb")], [rows[start : start + 256] for start in range(0, len(rows), 256)])


def noise(count, size=20):
    source = random.Random(size)
    return [source.randbytes(size).hex() for _ in range(count)]


def unpacked(data, form):
    if form.name == "parquet":
        return pq.read_table(io.BytesIO(data))
    return gzip.decompress(data) if form.gzipped else data


def checked_parts(saver, texts, form):
    """Each part is within the limits, and is the file that its rows would make by themselves."""
    result = saver.save(table(texts), form)
    whole = replace(form, max_file_size=None, max_file_rows=None)
    done = 0
    for file in result.files:
        data = saver.read(file)
        assert len(data) == file.content.size <= (form.max_file_size or len(data))
        assert 0 < file.rows <= (form.max_file_rows or file.rows) or not texts
        alone = saver.bytes(table(texts[done : done + file.rows]), whole)
        assert unpacked(data, form) == unpacked(alone, form)
        done += file.rows
    assert done == result.rows == len(texts)
    return result.files


@every_form
def test_parts_are_whole_files_that_fill_the_size_limit(saver, form):
    files = checked_parts(saver, noise(8000), replace(form, max_file_size=40_000))
    assert len(files) > 3
    assert min(file.content.size for file in files[:-1]) >= 32_000


@every_form
def test_parts_keep_within_a_number_of_rows(saver, form):
    files = checked_parts(saver, noise(600), replace(form, max_file_rows=200))
    assert [file.rows for file in files] == [200, 200, 200]
    assert [file.name for file in files] == [f"q_part00{n}of003_key0{form.ending}" for n in (1, 2, 3)]
    assert all(file.content_type == form.content_type for file in files)


@every_form
def test_rows_of_very_different_sizes_make_few_parts(saver, form):
    texts = noise(500, 2) + noise(30, 2000) + ["same"] * 3000 + noise(3, 3000)
    size = len(saver.bytes(table(texts), form))
    files = checked_parts(saver, texts, replace(form, max_file_size=30_000, max_file_rows=2500))
    assert len(files) <= size / 15_000 + 2


@every_form
@pytest.mark.parametrize("texts", [[], noise(700)], ids=["empty", "rows"])
def test_a_result_that_fits_is_one_file_with_no_part_in_its_name(saver, form, texts):
    size = len(saver.bytes(table(texts), replace(form, max_file_size=10**9)))
    limited = replace(form, max_file_size=max(size, 1), max_file_rows=700)
    assert [file.name for file in checked_parts(saver, texts, limited)] == [f"q_key1{form.ending}"]


@every_form
def test_a_row_over_the_limit_fails_and_leaves_nothing(saver, form):
    texts = noise(5000) + noise(1, 60_000) + noise(5)
    with pytest.raises(InputError, match=r"row 5,001 alone .* max_file_size is 50,000"):
        saver.save(table(texts), replace(form, max_file_size=50_000))
    assert not list(saver.spool.folder.iterdir())


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_a_limit_too_small_for_the_header_fails(saver, name):
    with pytest.raises(InputError, match="a file with no rows takes"):
        saver.save(table([]), Format(name, max_file_size=3))


def test_the_size_limit_counts_compressed_bytes(saver):
    files = checked_parts(saver, ["x" * 100_000] * 8, Format("csv", "gzip", max_file_size=20_000))
    assert len(files) == 1


def test_each_part_has_the_byte_order_mark_and_is_measured_in_its_encoding(saver):
    dialect = CsvDialect(line_end="\r\n", encoding=Encoding("utf-16-le", "utf-16", b"\xff\xfe"))
    files = checked_parts(saver, ["é😀"] * 5, Format(dialect=dialect, max_file_size=36))
    assert [saver.read(file).decode("utf-16").count("é😀\r\n") for file in files] == [2, 2, 1]


def test_parquet_parts_share_one_schema(saver):
    mixed = Table([Column("v")], [[[None], [1], [2.5]]])
    files = saver.save(mixed, Format("parquet", max_file_rows=1)).files
    assert {pq.read_schema(io.BytesIO(saver.read(file))).types[0] for file in files} == {pa.float64()}


@settings(max_examples=150)
@given(AWKWARD, st.integers(1, 40), st.integers(1, 6), st.integers(22, 60))
def test_a_databases_csv_is_cut_as_our_own_is(saver, texts, chunk_size, most_rows, most_bytes):
    chunks = [texts[start : start + chunk_size] for start in range(0, len(texts), chunk_size)]
    blocks = [CopiedCsv(csv_lines([[text] for text in chunk]), len(chunk), width=1) for chunk in chunks]
    form = Format(max_file_rows=most_rows, max_file_size=most_bytes)
    theirs = saver.save(Table([Column("a\nb")], blocks), form).files
    ours = checked_parts(saver, texts, form)
    assert [(file.rows, saver.read(file)) for file in theirs] == [
        (file.rows, saver.read(file)) for file in ours
    ]


def test_postgresql_is_cut_between_rows_and_not_at_quoted_line_ends(on_postgresql):
    sql = """SELECT i, E'a"\\n\\n' || md5(i::text) AS "x\ny" FROM generate_series(1, 20000) AS i"""
    header, *rows = parse_csv(on_postgresql.run(sql))
    files = on_postgresql.attempt(sql, max_file_size="100kB").files
    parts = [parse_csv(b"".join(on_postgresql.spool.chunks(file.content))) for file in files]
    assert all(99_900 < file.content.size <= 100_000 for file in files[:-1])
    assert [(part[0], len(part) - 1) for part in parts] == [(header, file.rows) for file in files]
    assert [row for part in parts for row in part[1:]] == rows


def test_every_part_is_synced_once_and_then_the_folder(saver, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    files = saver.save(table(noise(40, 20_000)), Format(max_file_rows=1)).files
    assert all(file.content.key.startswith("key0") for file in files)
    assert sorted(synced[:-1]) == sorted(saver.spool.path(file.content.key).stat().st_ino for file in files)
    assert synced[-1] == saver.spool.folder.stat().st_ino


def test_many_small_parts_are_not_all_held_in_memory(saver):
    result = saver.save(table(noise(50, 15_000)), Format(max_file_rows=1))
    assert 0 < sum(len(file.content.inline or b"") for file in result.files) <= 2**20


def test_the_names_of_many_parts_sort_and_the_summary_has_their_pattern(saver):
    result = saver.save(table(["a"] * 1200), Format(max_file_rows=1))
    names = [file.name for file in result.files]
    assert names == sorted(names) and names[0] == "q_part0001of1200_key0.csv"
    assert result.summary == "1200 rows in q_part*of1200_key0.csv"
