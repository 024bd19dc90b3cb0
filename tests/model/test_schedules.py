"""Cron and intervals."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from connector.model.errors import InputError
from connector.model.schedules import Schedule

INDIA = ZoneInfo("Asia/Kolkata")
LONDON = ZoneInfo("Europe/London")
A_THURSDAY = datetime(2026, 1, 1, 12, 10, tzinfo=UTC)


def runs(text, after, count):
    schedule = Schedule.parse(text, LONDON)
    found = [after]
    for _ in range(count):
        found.append(schedule.next_after(found[-1]))
    return found[1:]


@pytest.mark.parametrize(("span", "first"), [("1h", "Thu 18:00"), ("6h", "Thu 18:00"), ("1w", "Mon 00:00")])
def test_intervals_are_aligned_to_the_zones_clock(span, first):
    run = Schedule.parse(f"every {span}", INDIA).next_after(A_THURSDAY)
    assert f"{run.astimezone(INDIA):%a %H:%M}" == first


def test_the_latest_of_very_many_runs_is_found():
    long_ago = A_THURSDAY - timedelta(days=9000)
    assert Schedule.parse("every 1s", INDIA).latest(long_ago, A_THURSDAY) == A_THURSDAY


@pytest.mark.parametrize(
    ("wrapping", "listed"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 6,0"),
        ("0 9 * * 6-0", "0 9 * * 6,0"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * wed,fri-mon", "0 9 * * 3,5,6,0,1"),
        ("0 9 * * fri-tue/2", "0 9 * * 5,0,2"),
        ("0 22-2 * * *", "0 22,23,0,1,2 * * *"),
        ("0 9 1 nov-feb *", "0 9 1 11,12,1,2 *"),
    ],
)
def test_a_range_may_run_past_the_end_of_its_field(wrapping, listed):
    assert runs(wrapping, A_THURSDAY, 12) == runs(listed, A_THURSDAY, 12)


@pytest.mark.parametrize("text", ["0 25-2 * * *", "0 9 * * sat-son", "0 9 * * sat-sun/0"])
def test_a_bad_range_is_refused(text):
    with pytest.raises(InputError, match="is not a schedule"):
        Schedule.parse(text, LONDON)


@pytest.mark.parametrize("hours", ["*", "0-23", "0-23/1", "0-11,12-23", "6-5"])
@pytest.mark.parametrize(
    "day", [datetime(2026, 3, 28, 23, tzinfo=UTC), datetime(2026, 10, 24, 23, tzinfo=UTC)]
)
def test_an_hourly_job_keeps_its_pace_when_the_clocks_change(hours, day):
    expected = [day + timedelta(hours=hour, minutes=30) for hour in range(5)]
    assert runs(f"30 {hours} * * *", day, 5) == expected


def test_a_job_at_a_fixed_time_runs_once_in_a_repeated_hour():
    first, second = runs("30 1 * * *", datetime(2026, 10, 24, 23, tzinfo=UTC), 2)
    assert (first.day, second.day) == (25, 26)
