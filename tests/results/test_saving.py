"""Results, from a source's data to files in the spool."""

import gzip

import pytest

from connector.model.errors import InputError
from connector.model.failures import SourceError
from connector.model.formats import Format
from connector.results.table import Column, Raw, Table

TABLE_FORMATS = ["csv", "jsonl", "parquet", "text"]


def reply():
    return Raw([b"<a>\xff", b"</a>" * 100], "text/xml", ".xml")


def test_a_raw_reply_goes_as_it_came(saver):
    (plain,) = saver.save(reply(), Format("raw")).files
    (packed,) = saver.save(reply(), Format("raw", "gzip", ".dat")).files
    assert (plain.name, plain.content_type, plain.rows) == ("q_key0.xml", "text/xml", None)
    assert (packed.name, packed.content_type) == ("q_key1.dat.gz", "application/gzip")
    assert saver.read(plain) == gzip.decompress(saver.read(packed)) == b"".join(reply().chunks)


def test_a_raw_reply_must_fit_one_file_after_compression(saver):
    assert saver.save(reply(), Format("raw", max_file_size=404)).files[0].content.size == 404
    assert saver.save(reply(), Format("raw", "gzip", max_file_size=403)).files[0].content.size < 403
    with pytest.raises(InputError, match=r"max_file_size.*can't be cut into parts"):
        saver.save(reply(), Format("raw", max_file_size=403))


@pytest.mark.parametrize("name", TABLE_FORMATS)
@pytest.mark.parametrize("most_rows", [None, 3])
def test_progress_is_reported_for_each_batch(saver, name, most_rows):
    result = saver.save(Table([Column("n")], [[[1], [2]]] * 4), Format(name, max_file_rows=most_rows))
    assert {rows for rows, _ in saver.reports} == {2, 4, 6, 8}
    assert saver.reports == sorted(saver.reports)
    assert saver.reports[-1] == (8, sum(file.content.size for file in result.files))


@pytest.mark.parametrize("name", TABLE_FORMATS)
@pytest.mark.parametrize("batch", [[[]], [[1, 2], [3, 4]], [[1], []]])
def test_a_row_of_the_wrong_length_fails(saver, name, batch):
    with pytest.raises(SourceError, match="values for 1 columns"):
        saver.save(Table([Column("n")], [[[0]], batch]), Format(name))


@pytest.mark.parametrize("name", ["csv", "jsonl", "text"])
def test_half_a_character_fails_and_names_its_column(saver, name):
    with pytest.raises(InputError, match="isn't valid Unicode, in column 'note'"):
        saver.save(Table([Column("note")], [[["a\ud83d"]]]), Format(name))
