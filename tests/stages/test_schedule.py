"""Schedules, and the jobs that they make."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from connector.config.load import load_configuration
from connector.journal.store import Journal
from connector.stages.schedule import Scheduler
from tests.stages.simulation import ManualClock
from tests.support.servers import eventually

LONDON = ZoneInfo("Europe/London")


class Calendar:
    def __init__(self, desk, start):
        self.config, self.clock = load_configuration(desk.folder), ManualClock(start.timestamp())
        self.journal = Journal(desk.folder, self.clock)
        self.restart()

    def restart(self):
        self.scheduler = Scheduler(self.config, self.journal, self.clock)
        self.scheduler.step()

    def runs(self):
        return [
            (job["id"].split("-")[0], job["due"]) for job in reversed(self.journal.reports.history(None, 999))
        ]


@pytest.mark.parametrize(("day", "quarters"), [("2026-10-25", 100), ("2027-03-28", 92)])
def test_clock_changes(desk, day, quarters):
    desk.settings(timezone="Europe/London")
    for name, schedule in {
        "daily": "30 1 * * *",
        "cron": "*/15 * * * *",
        "interval": "every 15m",
        "day": "Every day",
    }.items():
        desk.job(name, query="echo", schedule=schedule, param__n=1, catch_up="none")
    midnight = datetime.fromisoformat(day).replace(tzinfo=LONDON)
    calendar = Calendar(desk, midnight - timedelta(seconds=1))
    while calendar.clock.now() < (midnight + timedelta(days=1)).timestamp() - 2:
        calendar.clock.sleep(1)
        calendar.scheduler.step()
        calendar.clock.sleep(299)
        calendar.restart()  # also inside the repeated hour
    assert Counter(name for name, _ in calendar.runs()) == {
        "daily": 1,
        "day": 1,
        "cron": quarters,
        "interval": quarters,
    }
    assert len(set(calendar.runs())) == len(calendar.runs())


@pytest.mark.parametrize(("catch_up", "hours"), [("latest", [3, 4]), ("all", [1, 2, 3, 4]), ("none", [4])])
def test_catching_up(desk, catch_up, hours):
    desk.job("hourly", query="echo", schedule="0 * * * *", param__n=1, catch_up=catch_up)
    calendar = Calendar(desk, datetime(2026, 1, 1, 0, 30, tzinfo=UTC))
    calendar.clock.sleep(3 * 3600)
    calendar.restart()
    calendar.clock.sleep(1800)
    calendar.scheduler.step()
    calendar.clock.sleep(-7200)  # a clock that is set back repeats nothing
    calendar.restart()
    assert [due for _, due in calendar.runs()] == [f"2026-01-01T0{hour}:00:00Z" for hour in hours]


def test_an_edited_schedule_has_missed_nothing(desk):
    desk.job("daily", query="echo", schedule="30 2 * * *", param__n=1)
    calendar = Calendar(desk, datetime(2026, 1, 1, 2, 45, tzinfo=UTC))
    calendar.clock.sleep(9 * 3600)
    desk.job("daily", schedule="0 3 * * *")
    calendar.config.items = load_configuration(desk.folder).items
    calendar.scheduler.step()
    assert not calendar.runs()


def test_trigger_runs_a_job_with_its_formulas_and_sends_no_status(site, stub):
    site.query(
        "report",
        "SELECT :day AS day, :name AS name, :literal AS literal",
        param__day="date",
        param__name="text",
        param__literal="text",
    )
    site.job("Nightly", query="report", schedule="0 0 29 2 *", param__day='=AddDays(["Due Date"], -1)')
    site.job("Nightly", param__name='=["Task Name"] & "/" & ["Endpoint Name"]', param__literal="'=1+1")
    site.job("broken", query="echo", schedule="0 0 29 2 *", param__n="=1/0")
    assert "runs when it starts" in site.cli("trigger", "broken")
    site.start()
    site.logged("Failed: param.n: formula error at position 2: it divides by zero")
    job_id = site.cli("trigger", "nightly").strip()
    (file,) = eventually(lambda: stub.files("results"))
    yesterday = datetime.fromisoformat(site.history(job_id)[0]["due"]).date() - timedelta(days=1)
    assert file.path.read_text() == f"day,name,literal\n{yesterday},Nightly/report,=1+1\n"
    assert not stub.statuses()
    assert "Did you mean nightly" in site.cli("trigger", "nihgtly", expect=1)
