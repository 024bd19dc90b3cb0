"""One column's values as lines."""

LINES = """SELECT column1 FROM (VALUES ('<a b="1,2">é'), ('  two\n lines '), (NULL), ('\\.'), (1.5))"""


def test_values_are_written_as_they_are(on_sqlite):
    on_sqlite.desk.platform(csv__encoding="utf-16", csv__line_end="crlf", csv__decimal=",")
    result = on_sqlite.attempt(LINES, format="text")
    (file,) = result.files
    assert file.content.inline.decode() == '<a b="1,2">é\n  two\n lines \n\n\\.\n1.5\n'
    assert (
        file.name.endswith(".txt") and file.content_type == "text/plain; charset=utf-8" and result.rows == 5
    )


def test_a_query_chooses_the_ending_the_line_end_and_the_encoding(on_sqlite):
    keys = {"extension": "dat", "csv__line_end": "crlf", "csv__encoding": "latin1"}
    (file,) = on_sqlite.attempt("SELECT 'é  '", format="text", **keys).files
    assert file.content.inline == b"\xe9  \r\n" and file.name.endswith("_run.dat")


def test_two_columns_are_refused(on_sqlite):
    assert "has 2: 'a, b'. Join them" in on_sqlite.attempt("SELECT 1 AS a, 2 AS b", format="text").message
