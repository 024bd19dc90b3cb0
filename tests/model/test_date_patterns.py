"""Patterns for dates and timestamps."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connector.model.date_patterns import DatePattern, format_date


@given(st.datetimes())
def test_patterns_agree_with_strftime(moment):
    expected = f"{moment.year:04} " + moment.strftime("%y %B %b %m %-m %A %a %d %-d %H %-H %M %S %f")
    assert format_date(moment, "yyyy yy MMMM MMM MM M dddd ddd dd d HH H mm ss ffffff") == expected


def test_a_date_is_at_midnight():
    assert format_date(date(2026, 3, 4), "'at' HH:mm:ss.SSS") == "at 00:00:00.000"


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("ss.fff", "2026-03-04 09:30:59.9999", "59.999"),
        ("ss.fffffffff", "2026-03-04 09:30:59.1234567", "59.123456700"),
        ("zzz xx zz XXX", "2026-03-04 09:30:00+01", "+01:00 +0100 +01 +01:00"),
        ("zzz XXX", "2026-03-04T09:30:00Z", "+00:00 Z"),
        ("zz X", "2026-03-04 09:30:00-03:30", "-03:30 -0330"),
        ("zzz", "1900-01-01 00:09:21+00:09:21", "+00:09:21"),
        ("HH:mm zzz", "2026-03-04 09:30:00", "09:30"),
        ("yyyy-MM-ddTHH:mmZ", "2026-01-01 00:30:00+01", "2025-12-31T23:30Z"),
        ("yyyy-MM-dd'T'HH:mm'Z'", "10000-01-01 00:59:59+01", "9999-12-31T23:59Z"),
        ("dd.MM.yyyy", "10000-01-01 00:59:59+01", "01.01.10000"),
        ("dd.MM.yyyy HH:mm", "0000-00-00 00:00:00", "00.00.0000 00:00"),
        ("dd MMM yyyy", "0000-00-00", "0000-00-00"),
        ("ddd", "0000-00-00", "0000-00-00"),
        ("dd.MM.yyyy", "-infinity", "-infinity"),
    ],
)
def test_fractions_offsets_and_odd_values(pattern, text, expected):
    assert DatePattern(pattern).apply([text, text]) == [expected, expected]
