"""Python's values, against PostgreSQL's spelling of them."""

import random
from array import array
from datetime import time, timedelta, timezone
from enum import IntEnum

from hypothesis import example, given
from hypothesis import strategies as st

from connector.results.spelling import spell, spell_floats, spell_real


def test_reals_are_spelled_as_postgresql_spells_them(postgresql):
    edges = [float("inf"), float("nan"), -0.0, 3.4028234e38, 1e-45, 1e6, 100000.0, 3e10, 9e9]
    numbers = array("f", edges) + array("f", random.Random(1).randbytes(4 * 2000))
    listed = ",".join(map(repr, numbers))
    expected = postgresql.psql(f"--command=COPY (SELECT unnest('{{{listed}}}'::real[])) TO STDOUT")
    assert list(map(spell_real, numbers)) == expected.decode().split()


def test_intervals_and_times_are_spelled_as_postgresql_spells_them(postgresql):
    values = {
        "interval '1 day 0.5 s'": timedelta(1, 0.5),
        "interval '-1 day'": timedelta(-1),
        "interval '-2 days -10 s'": timedelta(-2, -10),
        "interval '0 s'": timedelta(),
        "time '10:00:10'": time(10, 0, 10),
        "timetz '10:00:00.10+00'": time(10, 0, 0, 100_000, timezone(timedelta())),
        "timetz '10:00-00:09:21'": time(10, tzinfo=timezone(-timedelta(seconds=561))),
        "timetz '10:00+05:30'": time(10, tzinfo=timezone(timedelta(hours=5.5))),
    }
    expected = postgresql.psql(f"--command=COPY (SELECT {', '.join(values)}) TO STDOUT")
    assert list(map(spell, values.values())) == expected.decode().strip().split("\t")


def test_a_drivers_subclass_is_spelled_as_its_base():
    class Blob(bytes):
        pass

    assert spell(Blob(b"\0a")) == "\\x0061"
    assert spell(IntEnum("Level", "LOW HIGH").HIGH) == "2"


@given(
    st.lists(st.floats() | st.floats(-1e16, 1e16) | st.integers(0, 2**53).map(lambda n: n / 8), max_size=3)
)
@example([1e15, 1.0])
@example([0.00001, 0.5])
@example([-0.0, 10.0, 100.001, 0.0001])
def test_floats_are_spelled_together_as_they_are_one_by_one(values):
    assert spell_floats(values) == list(map(spell, values))
