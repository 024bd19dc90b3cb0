"""Durations, sizes and zones, as people type them."""

from zoneinfo import ZoneInfo

import pytest

from connector.model.errors import InputError
from connector.model.times import parse_zone
from connector.model.units import parse_boolean, parse_duration, parse_size

LONDON = ZoneInfo("Europe/London")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("250ms", 0.25), ("30 S", 30), ("1 minute", 60), ("1.5h", 5400), ("7 Days", 604800), ("1h 30m", 5400)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_duration_needs_a_unit():
    with pytest.raises(InputError, match="needs a unit"):
        parse_duration("30")


def test_sizes():
    assert parse_size("500MB") == 500_000_000
    assert parse_size("10 gib") == 10 * 2**30


def test_booleans():
    assert all(parse_boolean(text) for text in ("YES", "on", "1"))
    assert not any(parse_boolean(text) for text in ("False", "no", "0"))


def test_zones():
    assert parse_zone("europe/LONDON") == LONDON
    with pytest.raises(InputError, match="Did you mean Europe/London"):
        parse_zone("Europe/Londn")
