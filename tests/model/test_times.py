"""Execution times."""

from zoneinfo import ZoneInfo

import pytest

from connector.model.errors import InputError
from connector.model.times import Instant

LONDON = ZoneInfo("Europe/London")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-07-01T12:00:00.123456789012+02:00", "2026-07-01T10:00:00.123456789012Z"),
        ("2026-07-01 12:00", "2026-07-01T11:00:00Z"),
        ("2026-07-01t12:00:00.500z", "2026-07-01T12:00:00.500Z"),
        ("/Date(1782907200250+0120)/", "2026-07-01T10:00:00.25Z"),
        ("/Date(1772616600000+0060)/", "2026-03-04T08:30:00Z"),
        ("/Date(1772616600000-330)/", "2026-03-04T15:00:00Z"),
        ("/Date(1772616600000+0000)/", "2026-03-04T09:30:00Z"),
        ("/Date(-1)/", "1969-12-31T23:59:59.999Z"),
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"),
        ("9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.9999999Z"),
    ],
)
def test_execution_times_keep_their_precision(text, expected):
    assert str(Instant.parse(text, LONDON)) == expected


@pytest.mark.parametrize("text", ["/Date(0+1440)/", "/Date(-62135596800000+0060)/"])
def test_an_impossible_odata_time_is_refused(text):
    with pytest.raises(InputError):
        Instant.parse(text, LONDON)
