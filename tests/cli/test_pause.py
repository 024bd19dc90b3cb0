"""`connector pause` and `connector resume`."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from connector.cli.options import read_time


def paused(run):
    report = json.loads(run("status", "--json", fails=True))
    return {pause["source"]: pause["until"] for pause in report["paused"]}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["pause", "dbb"], "Did you mean db?"),
        (["resume", "dbb"], "Did you mean db?"),
        (["pause", ""], "it is empty"),
        (["resume", ""], "it is empty"),
        (["pause", "--until", ""], "it is empty"),
        (["pause", "--until", "2020-01-01"], "has passed"),
        (["pause", "--until", "25:00"], "not a time of day"),
    ],
)
def test_a_slip_pauses_nothing(run, arguments, complaint):
    assert complaint in run(*arguments, fails=True)
    assert not paused(run)


def test_resuming_one_source_leaves_the_others_paused_for_as_long_as_before(desk, run):
    desk.source("short", type="files", folder=".")
    desk.source("broken", type="fils")
    run("pause", "--until", "2999-01-01")
    assert "But from before, every source is paused until 2999" in run("pause", "short", "--until", "1h")
    run("resume", "db")
    assert paused(run) == dict.fromkeys(("short", "broken"), "2999-01-01T00:00:00Z")
    run("resume")
    assert not paused(run)


@pytest.mark.parametrize(
    ("text", "direction", "expected"),
    [
        ("6:00", 1, "2026-03-29T06:00+02:00"),  # the clocks change that night
        ("23:30", 1, "2026-03-28T23:30+01:00"),
        ("23:30", -1, "2026-03-27T23:30+01:00"),
        ("2h", -1, "2026-03-28T20:00+01:00"),
        ("2026-04-01 06:00", 1, "2026-04-01T06:00+02:00"),
    ],
)
def test_times_are_read_in_the_agents_zone(text, direction, expected):
    now = datetime.fromisoformat("2026-03-28T22:00+01:00").timestamp()
    found = read_time("--until", text, ZoneInfo("Europe/Berlin"), now, direction)
    assert found == datetime.fromisoformat(expected).timestamp()
