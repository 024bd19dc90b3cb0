"""Files that appear whole or not at all."""

from contextlib import ExitStack

import pytest

from connector.support.files import atomic_file


def test_a_try_that_is_overtaken_fails_and_leaves_the_later_one_whole(tmp_path):
    path = tmp_path / "result.csv"
    with ExitStack() as later:
        with pytest.raises(OSError, match="another writer"), atomic_file(path) as first:
            first.write(b"1,2,")
            first.flush()
            second = later.enter_context(atomic_file(path))
            first.write(b"3")
        assert not path.exists()
        second.write(b"1,2,3")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"1,2,3"


def test_what_a_kill_left_is_replaced(tmp_path):
    (tmp_path / ".result.csv.partial").write_text("the start of a longer try")
    with atomic_file(tmp_path / "result.csv") as file:
        file.write(b"whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]
