"""Cron and intervals."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from connector.model.schedules import Schedule


def test_intervals_are_aligned_to_the_zones_clock():
    noon = datetime(2026, 1, 1, 12, 10, tzinfo=UTC)
    india = ZoneInfo("Asia/Kolkata")
    assert [
        f"{Schedule.parse(f'every {span}', india).next_after(noon).astimezone(india):%a %H:%M}"
        for span in ("1h", "6h", "1w")
    ] == [*("Thu 18:00", "Thu 18:00", "Mon 00:00")]
    assert Schedule.parse("every 1s", india).latest(noon - timedelta(days=9000), noon) == noon
