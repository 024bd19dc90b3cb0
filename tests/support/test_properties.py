import pytest

from connector.support.properties import read_properties


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("word \t\xa0", "word"),
        ("word\\u0020", "word "),
        ("word\\u0020\\u0020  ", "word  "),
        ("\\ word", " word"),
        ("\\u0020", " "),
        ("word\\u00a0", "word\xa0"),
        ("two\\ words \\\n   more ", "two words more"),
    ],
)
def test_an_escaped_space_stays_and_a_stray_one_goes(tmp_path, written, value):
    path = tmp_path / "a.properties"
    path.write_text(f"password = {written}\n")
    assert read_properties(path) == [(1, "password", value)]
