"""CSV, against PostgreSQL's own."""

from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connector.model import exact_json
from connector.model.errors import InputError
from connector.model.formats import CsvDialect, Format
from connector.results.csv_format import csv_lines
from connector.results.formats import write_result
from connector.results.table import Column, Kind, Table

EDGES = [1e15, 123456789012345.6, 1e-5, 1e23, 5.245224969971038e16, -1.7976931348623157e308, -0.0]
GERMAN = {
    "csv__delimiter": ";",
    "csv__decimal": ",",
    "csv__boolean": "ja/nein",
    "csv__date": "dd.MM.yyyy",
    "csv__timestamp": "dd.MM.yyyy HH:mm:ss,fff zzz",
    "csv__null": "NULL",
    "csv__line_end": "crlf",
}


@given(st.lists(st.floats(), min_size=1), st.lists(st.none() | st.text(',"\n\r\\. a\té'), min_size=1))
def test_csv_is_spelled_as_postgresql_spells_it(postgresql, numbers, texts):
    floats = ",".join(f"('{number!r}'::float8)" for number in [*numbers, *EDGES])
    strings = ",".join("(NULL)" if text is None else f"($${text}$$)" for text in [*texts, "\\."])
    expected = postgresql.psql(
        *(f"--command=COPY (VALUES {rows}) TO STDOUT CSV" for rows in (floats, strings))
    )
    ours = csv_lines([[number] for number in [*numbers, *EDGES]])
    assert ours + csv_lines([[text] for text in [*texts, "\\."]]) == expected


@settings(max_examples=12)
@given(
    st.lists(st.none() | st.text(',;"\n|N é', max_size=3), min_size=8),
    st.sampled_from(";|\t"),
    st.sampled_from(["", "N", "NN"]),
    st.sampled_from(["needed", "all"]),
)
def test_dialects_quote_as_postgresql_does(postgresql, saver, texts, delimiter, null, quote):
    texts = [*texts, null, ""]
    rows = ",".join("(1, NULL)" if text is None else f"(1, $${text}$$)" for text in texts)
    options = f"DELIMITER '{delimiter}' NULL '{null}' CSV" + (" FORCE QUOTE *" if quote == "all" else "")
    dialect = CsvDialect(delimiter=delimiter, null=null, quote=quote, header=False)
    ours = saver.bytes(
        Table([Column("n"), Column("t")], [[[1, text] for text in texts]]), Format(dialect=dialect)
    )
    assert ours == postgresql.psql(f"--command=COPY (VALUES {rows}) TO STDOUT {options}")


def test_a_dialect_acts_on_typed_columns_and_never_on_text(on_postgresql):
    sql = """SELECT 1.50 AS n, 1.5e-7::float8 AS f, true AS b, '2026-03-04'::date AS d,
        '2026-03-04 08:30:00.25Z'::timestamptz AS z, '2026-03-04 08:30'::timestamp AS l, NULL::date AS none,
        '1.5' AS t, 't' AS u, '2026-03-04' AS v, '{"a": 1.5}'::json AS j, ARRAY[1.5] AS a,
        '08:30:00.5'::time AS c"""
    assert on_postgresql.text(sql=sql, **GERMAN).split("\r\n") == [
        "n;f;b;d;z;l;none;t;u;v;j;a;c",
        "1,50;1,5e-07;ja;04.03.2026;04.03.2026 09:30:00,250 +01:00;04.03.2026 08:30:00,000;NULL;"
        '1.5;t;2026-03-04;"{""a"": 1.5}";{1.5};08:30:00.5',
        "",
    ]


def test_values_that_a_pattern_cannot_show_stay_as_they_are(on_postgresql):
    sql = """SELECT unnest('{infinity, 0044-03-15 BC, 0044-03-15, NULL}'::date[]) AS d,
        unnest('{-Infinity, NaN, 1, 0.5}'::float8[]) AS f"""
    lines = on_postgresql.text(sql=sql, **GERMAN).splitlines()
    assert lines[1:] == ["infinity;-Infinity", "0044-03-15 BC;NaN", "15.03.0044;1", "NULL;0,5"]


def test_sqlite_values_follow_the_dialect_by_their_own_types(on_sqlite):
    sql = (
        "SELECT column1 AS v FROM (VALUES (1.5), ('1.5'), (2), (NULL), ('NULL'), (''), ('2026-03-04'), ('t'))"
    )
    lines = on_sqlite.text(sql=sql, **GERMAN).splitlines()
    assert lines == ["v", "1,5", "1.5", "2", "NULL", '"NULL"', "", "2026-03-04", "t"]


def test_json_numbers_follow_the_dialect_and_json_strings_do_not(saver):
    rows = exact_json.loads('[[1.10, true], ["1.10", "t"], [[1.5], null]]')
    dialect = CsvDialect(decimal=",", boolean=("1", "0"), header=False)
    written = saver.bytes(Table([Column("a"), Column("b")], [rows]), Format(dialect=dialect))
    assert written == b'"1,10",1\n1.10,t\n[1.5],\n'


def test_a_number_that_looks_like_null_is_quoted(on_sqlite):
    assert on_sqlite.run("SELECT -999 AS a, NULL AS b", csv__null="-999") == b'a,b\n"-999",-999\n'


@pytest.mark.parametrize(
    ("name", "codec", "charset"),
    [
        ("UTF-8-BOM", "utf-8-sig", "utf-8"),
        ("utf-16", "utf-16", "utf-16"),
        ("UTF-16BE", "utf-16-be", "utf-16be"),
        ("Cp1252", "cp1252", "windows-1252"),
        ("latin1", "latin-1", "iso-8859-1"),
    ],
)
def test_encodings(on_sqlite, name, codec, charset):
    (file,) = on_sqlite.attempt("SELECT 'Zoë' AS é", csv__encoding=name).files
    assert file.content.inline == "é\nZoë\n".encode(codec)
    assert file.content_type == f"text/csv; charset={charset}"


@pytest.mark.parametrize(
    ("encoding", "sql", "complaint"),
    [
        ("windows-1252", "SELECT 'é' AS a, 'Łódź' AS town", "column town holds 'Ł' (U+0141)"),
        ("ascii", "SELECT 1 AS a, 2 AS größe", "column größe holds 'ö'"),
        ("shift_jis", "SELECT '東京' AS a, '¥5' AS price", "column price holds '¥'"),
    ],
)
def test_a_character_that_the_encoding_lacks_fails_and_names_the_column(on_sqlite, encoding, sql, complaint):
    assert complaint in on_sqlite.attempt(sql, csv__encoding=encoding).message


def test_a_query_that_fails_before_its_first_row_writes_no_header(tmp_path):
    def batches():
        raise InputError("division by zero")
        yield

    written = []
    with pytest.raises(InputError, match="division"):
        write_result(Table([Column("a")], batches()), Format(), written.append, tmp_path)
    assert written == []


def test_a_pattern_rewrites_more_dates_than_are_remembered(saver):
    days = [date(1950, 1, 1) + timedelta(number) for number in range(25_000)] * 2
    batches = [[[str(day)] for day in days[start : start + 1000]] for start in range(0, len(days), 1000)]
    form = Format(dialect=CsvDialect(date="dd.MM.yyyy", header=False))
    data = saver.bytes(Table([Column("day", Kind.DATE)], batches), form)
    assert data.decode().split() == [f"{day:%d.%m.%Y}" for day in days]
