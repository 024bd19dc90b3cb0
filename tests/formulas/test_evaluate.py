from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connector.formulas import Context, Formula, FormulaError, compute_value
from connector.formulas.functions import FUNCTIONS
from connector.model.parameters import as_text

# The Saturday before the clocks go back, at noon in London.
DUE = datetime(2026, 10, 24, 11, tzinfo=UTC)
CONTEXT = Context(
    zone=ZoneInfo("Europe/London"),
    due_date=DUE,
    start_date=datetime(2026, 10, 24, 23, 30, tzinfo=UTC),
    task_name="nightly",
    endpoint_name="plant",
    task_id=7,
    endpoint_id=9,
)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=0.1+0.2", "0.3"),
        ("=2+3*4^2/8-7%4", "5"),
        ("=-2^2 & 2^3^2", "-4512"),
        ('=["task name"] & "/" & ["Endpoint ID"] & """"', 'nightly/9"'),
        ('=IF(1 < 2 and not "a" = "b" or 1/0 = 1, "yes", 1/0)', "yes"),
        ("=Coalesce(null, 5)", "5"),
        ('=AddDays(["Due Date"], 1)', "2026-10-25T12:00:00Z"),
        ('=AddHours(["Due Date"], 24)', "2026-10-25T11:00:00Z"),
        ('=AddMinutes(StartOfDay(["Due Date"]), 90)', "2026-10-24T01:30:00+01:00"),
        ("=Today()", "2026-10-25"),
        ('=Now() > ["Due Date"]', "true"),
        ('=Date(AddBusinessDays(["Due Date"], 1))', "2026-10-26"),
        ("=AddBusinessDays(Date(2026, 10, 26), -6)", "2026-10-16"),
        ("=AddBusinessDays(Date(2026, 10, 24), 10)", "2026-11-06"),
        ("=AddMonths(Date(2026, 1, 31), 1)", "2026-02-28"),
        ("=AddYears(Date(2028, 2, 29), -1)", "2027-02-28"),
        (
            '=EndOfMonth(["Due Date"]) & Date(StartOfMonth(Now())) & StartOfWeek(Today())',
            "2026-10-312026-10-012026-10-19",
        ),
        ('=DaysBetween(Date("2026-10-01"), ["Due Date"])', "23"),
        ("=Year(Today()) + Month(Today()) + Day(Today()) + Weekday(Today())", "2068"),
        ('=Format(["Due Date"], "yyyy-MM-ddTHH:mm \'on\' ddd")', "2026-10-24T12:00 on Sat"),
        ('=Format(-7.125, "00.00")', "-07.13"),
        (
            '=Upper(Left(Trim(" abc"), 2)) & Lower(Right("XYZ", 1)) & Len("four") & Replace("a-b", "-", "+")',
            "ABz4a+b",
        ),
        (
            "=Round(2.5) + Round(1.005, 2) + Floor(-1.5) + Ceiling(1.2) + Abs(-1) + Min(3, 1) + Max(3, 1)",
            "9.01",
        ),
        ("=" + "+".join(["1"] * 2000), "2000"),
        ("=" + "(" * 63 + "1" + ")" * 63, "1"),
        ("'=not a formula", "=not a formula"),
    ],
    ids=lambda value: value[:40],
)
def test_values(formula, expected):
    assert as_text(compute_value(formula, CONTEXT)) == expected


@pytest.mark.parametrize(
    ("formula", "position", "complaint"),
    [
        ("=1 + * 2", 6, "not expected"),
        ("=(1", 4, "ends too soon"),
        ("=1 + AddDay(Now(), 1)", 6, "Did you mean AddDays"),
        ('=["Due Dat"]', 3, "Did you mean Due Date"),
        ("=Round()", 2, "takes 1 or 2 arguments"),
        ('=["Due Date"] - 1', 3, "Use AddDays"),
        ('=1 < "a"', 2, "one kind"),
        ("=2 + 1/0", 6, "divides by zero"),
        ("=9^9^9", 2, "out of range"),
        ("=AddBusinessDays(Today(), 10^40)", 2, "out of range"),
        ('=Format(Today(), "%Y")', 2, "yyyy"),
        (
            "=" + "Replace(" * 5 + '"x"' + ', "x", "' + '), "x", "'.join(["x" * 99 + '"'] * 5) + ")",
            18,
            "longer than",
        ),
        ("=" + "(" * 2000 + "1" + ")" * 2000, 67, "64 levels"),
        ("=" + "1" * 4096, 4097, "4,096 characters"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_give_their_position(formula, position, complaint):
    with pytest.raises(FormulaError, match=complaint) as raised:
        compute_value(formula, CONTEXT)
    assert raised.value.position == position


ATOMS = st.sampled_from(
    ["0", "-1", "2.5", "10^200", '""', '"00.0"', '"dd"', "null", "true", '["Due Date"]', "Date(1,1,1)"]
)
FORMULAS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from([*"+-*/%^&=<", " and "]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(list(FUNCTIONS)), st.lists(inner, max_size=3).map(",".join)
        )
    ),
    max_leaves=5,
)


@settings(max_examples=500)
@given(FORMULAS | st.text())
def test_any_formula_gives_a_value_or_our_own_error(text):
    with suppress(FormulaError):
        value = Formula(f"={text}").compute(CONTEXT)
        assert value is None or isinstance(as_text(value), str)
