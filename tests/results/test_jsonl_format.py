"""JSON Lines."""

import json
from collections import OrderedDict
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connector.model.formats import Format
from connector.results.table import Column, Kind, Table


def written(saver, value, kind=None):
    return saver.bytes(Table([Column("v", kind)], [[[value]]]), Format("jsonl")).decode()


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ([1.0, float("nan"), float("-inf")], None, '[1.0,"NaN","-Infinity"]'),
        ([Decimal("0.12345678901234567890123"), Decimal("NaN")], None, '[0.12345678901234567890123,"NaN"]'),
        ({1: date(2026, 3, 4), "b": b"\0"}, None, '{"1":"2026-03-04","b":"\\\\x00"}'),
        (OrderedDict(a=(1, None, True)), None, '{"a":[1,null,true]}'),
        (True, Kind.JSON, "true"),
        (None, Kind.JSON, "null"),
        ("", Kind.JSON, '""'),
        (1, Kind.BOOLEAN, "true"),
        ("maybe", Kind.BOOLEAN, '"maybe"'),
        ("2026-03-04 09:30:00.5+01", Kind.TIMESTAMPTZ, '"2026-03-04T09:30:00.5+01:00"'),
    ],
)
def test_whatever_a_driver_gives_becomes_valid_json(saver, value, kind, expected):
    assert written(saver, value, kind) == f'{{"v":{expected}}}\n'


@given(st.text(), st.lists(st.none() | st.booleans() | st.integers() | st.text(), min_size=1))
def test_names_and_values_read_back(saver, name, values):
    table = Table([Column(name), Column(name + "2")], [[[value, 1] for value in values]])
    rows = [json.loads(line) for line in saver.bytes(table, Format("jsonl")).split(b"\n")[:-1]]
    assert json.dumps(rows) == json.dumps([{name: value, name + "2": 1} for value in values])


@pytest.mark.parametrize(
    ("kind", "texts", "expected"),
    [
        (Kind.DECIMAL, ["1.50", "NaN", None], ["1.50", '"NaN"', "null"]),
        (Kind.INTEGER, ["1", "007"], ["1", '"007"']),
        (Kind.INTEGER, ["1,2", "3"], ['"1,2"', "3"]),
        (Kind.TEXT, ["a", "b\x01"], ['"a"', '"b\\u0001"']),
        (
            Kind.TIMESTAMPTZ,
            ["2026-03-04 09:30:00+11", "2026-07-04 09:30:00+10:30"],
            ['"2026-03-04T09:30:00+11:00"', '"2026-07-04T09:30:00+10:30"'],
        ),
        (
            Kind.TIMESTAMP,
            ["2026-03-04 09:30:00", "0044-03-15 12:00:00 BC"],
            ['"2026-03-04T09:30:00"', '"0044-03-15T12:00:00 BC"'],
        ),
    ],
)
def test_one_odd_value_changes_no_other_in_its_column(saver, kind, texts, expected):
    data = saver.bytes(Table([Column("v", kind)], [[[text] for text in texts]]), Format("jsonl"))
    assert data.decode() == "".join(f'{{"v":{value}}}\n' for value in expected)
