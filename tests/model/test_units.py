"""Durations, sizes and zones, as people type them."""

from zoneinfo import ZoneInfo

import pytest

from connector.model.errors import InputError
from connector.model.times import parse_zone
from connector.model.units import parse_boolean, parse_duration, parse_size

LONDON = ZoneInfo("Europe/London")


def test_units():
    assert [parse_duration(text) for text in ("250ms", "30 S", "1 minute", "1.5h", "7 Days", "1h 30m")] == [
        *(0.25, 30, 60, 5400, 604800, 5400)
    ]
    assert (parse_size("500MB"), parse_size("10 gib")) == (500_000_000, 10 * 2**30)
    assert [parse_boolean(text) for text in ("YES", "on", "1", "False", "no", "0")] == [True] * 3 + [
        False
    ] * 3
    assert parse_zone("europe/LONDON") == LONDON
    with pytest.raises(InputError, match="needs a unit"):
        parse_duration("30")
    with pytest.raises(InputError, match="Did you mean Europe/London"):
        parse_zone("Europe/Londn")
