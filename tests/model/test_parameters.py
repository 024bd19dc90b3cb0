"""Durations, times and parameters, as people type them."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connector.model.errors import InputError
from connector.model.increments import parameter_set
from connector.model.parameters import Parameter, ParameterType, bind_text, canonical
from connector.model.times import Instant
from connector.model.units import parse_duration, parse_size

LONDON = ZoneInfo("Europe/London")
KINDS = {"t": "text", "i": "integer", "d": "decimal", "b": "boolean", "day": "date", "at": "timestamp"}
KINDS |= {"ts": "list of text", "ns": "list of integer"}
DECLARED = [Parameter(name, ParameterType.parse(f"Optional {kind}")) for name, kind in KINDS.items()]


def read(text):
    return {name: value for name, value in bind_text(DECLARED, text, LONDON).items() if value is not None}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" I = 5 ;\r\n DAY=2026-03-04;", {"i": 5, "day": date(2026, 3, 4)}),
        ('t="a;b=""c"", d=e"; b=Yes', {"t": 'a;b="c", d=e', "b": True}),
        ('t=5" pipe, red; d=-0.10', {"t": '5" pipe, red', "d": Decimal("-0.10")}),
        ('{"i": "\\u001f1", "d": "\\u001f1"}', {"i": 1, "d": 1}),
        ("t=[x;ts=y]", {"t": "[x", "ts": ["y]"]}),
        ("t=; i=", {"t": ""}),
        ("t=[urgent] x=y", {"t": "[urgent] x=y"}),
        ('ts=a, "b,;c" ,d; ns=[1, 2]', {"ts": ["a", "b,;c", "d"], "ns": [1, 2]}),
        ('ts="a,b"; ns=', {"ts": ["a,b"], "ns": []}),
        ('ts=["a;b", "c\\"]"]', {"ts": ["a;b", 'c"]']}),
        ("at=2026-07-01 12:00", {"at": datetime(2026, 7, 1, 11, tzinfo=UTC)}),
        (
            '{"d": 0.12345678901234567890123, "t": 1.50}',
            {"d": Decimal("0.12345678901234567890123"), "t": "1.50"},
        ),
        (
            '{"i": "5", "ns": "1,2", "b": true, "t": "\\"q\\"", "at": null}',
            {"i": 5, "ns": [1, 2], "b": True, "t": '"q"'},
        ),
    ],
)
def test_parameters(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("day=03/04/2026", "YYYY-MM-DD"),
        ("day=2026-02-30", "YYYY-MM-DD"),
        ("i=1,234", "no separators"),
        ("d=1,5", "with a point"),
        ("d=NaN", "not a decimal"),
        ("i=9223372036854775808", "64-bit"),
        ("t=a&i=1", "Separate pairs with ;"),
        ("t=a, i=1", "Separate pairs with ;"),
        ("t=a i=1", "Separate pairs with ;"),
        ("i=1; I=1", "given twice"),
        ('{"i": 1, "i": 2}', "given twice"),
        ("dya=2026-01-01", "Did you mean day"),
        ("t=[;" * 16_000, "given twice"),
        ('t="open', "stray double quote"),
        ("ns=1,,2", "empty item"),
        ("just words", "not name=value"),
        ('{"i": 1', "JSON can't be read"),
        ('{"t": {"a": 1}}', "single value"),
        ('{"t": "\\u0000"}', "NUL"),
        ('{"t": "\\ud800"}', "half of a Unicode"),
        ('{"t":' + "[" * 30_000, "nested too deeply|JSON can't be read"),  # 3.14 can go that deep
        ("at=2026-10-25 01:30", "happens twice or never"),
        ("at=2026-01-01T00:00:00.0000001Z", "finer than a microsecond"),
    ],
    ids=lambda value: value[:30],
)
def test_nothing_is_guessed(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_defaults_and_missing_parameters():
    declared = [
        Parameter("a", ParameterType("integer")),
        Parameter("b", ParameterType("text", is_list=True), "x, y"),
    ]
    assert bind_text(declared, "a=1", LONDON) == {"a": 1, "b": ["x", "y"]}
    with pytest.raises(InputError, match=r"parameter a \(integer\) is missing"):
        bind_text(declared, "", LONDON)


def test_one_parameter_set_has_one_spelling():
    assert parameter_set(read("ts=a,b")) == parameter_set(read("ts=b,a,b")) != parameter_set(read("ts=a"))
    assert canonical(read("d=1.50; at=2026-07-01T12:00")) == canonical(
        read('{"AT": "2026-07-01T11:00Z", "d": 1.5}')
    )


PIECES = [
    *KINDS,
    *'=;,"[]{}:\\ \n-+.TZe',
    "1",
    "2026-01-01",
    "23:59:59",
    "null",
    "9" * 30,
    "\ud800",
    "/Date(",
    ")/",
    "ms",
    "h",
]
NEARLY_RIGHT = st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text()


@given(NEARLY_RIGHT, st.sampled_from(list(KINDS)))
def test_any_text_gives_a_value_or_our_own_error(text, name):
    for parse, kind in (
        (read, dict),
        (lambda value: read(f"{name}={value}"), dict),
        (lambda value: read(json.dumps({name: value})), dict),
        (lambda value: Instant.parse(value, LONDON), Instant),
        (parse_duration, float),
        (parse_size, int),
    ):
        with suppress(InputError):
            assert isinstance(parse(text), kind)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_quoted_text_comes_through_unchanged(texts):
    quoted = ['"' + text.replace('"', '""') + '"' for text in texts]
    assert read(f"t={quoted[0]}; ts={','.join(quoted)}") == {"t": texts[0], "ts": texts}
