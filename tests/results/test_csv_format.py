"""CSV, against PostgreSQL's own."""

from hypothesis import given
from hypothesis import strategies as st

from connector.results.csv_format import csv_lines

EDGES = [1e15, 123456789012345.6, 1e-5, 1e23, 5.245224969971038e16, -1.7976931348623157e308, -0.0]


@given(st.lists(st.floats(), min_size=1), st.lists(st.none() | st.text(',"\n\r\\. a\té'), min_size=1))
def test_csv_is_spelled_as_postgresql_spells_it(postgresql, numbers, texts):
    floats = ",".join(f"('{number!r}'::float8)" for number in [*numbers, *EDGES])
    strings = ",".join("(NULL)" if text is None else f"($${text}$$)" for text in [*texts, "\\."])
    expected = postgresql.psql(
        *(f"--command=COPY (VALUES {rows}) TO STDOUT CSV" for rows in (floats, strings))
    )
    ours = csv_lines([[number] for number in [*numbers, *EDGES]])
    assert ours + csv_lines([[text] for text in [*texts, "\\."]]) == expected
