"""Schedules, and the jobs that they make."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from connector.config.load import load_configuration
from connector.model.schedules import Schedule
from tests.stages.simulation import Simulation
from tests.support.servers import eventually

LONDON = ZoneInfo("Europe/London")


class Calendar(Simulation):
    def restart(self):
        super().restart()
        self.step()

    def step(self):
        self.stages.scheduler.step()

    def runs(self):
        return [(job["id"].split("-")[0], job["due"]) for job in self.history()]


@pytest.mark.parametrize(("day", "quarters"), [("2026-10-25", 100), ("2027-03-28", 92)])
def test_clock_changes(desk, simulate, day, quarters):
    desk.settings(timezone="Europe/London")
    for name, schedule in {
        "daily": "30 1 * * *",
        "cron": "*/15 * * * *",
        "interval": "every 15m",
        "day": "Every day",
    }.items():
        desk.job(name, query="echo", schedule=schedule, param__n=1, catch_up="none")
    midnight = datetime.fromisoformat(day).replace(tzinfo=LONDON)
    calendar = simulate(Calendar, now=(midnight - timedelta(seconds=1)).timestamp())
    while calendar.clock.now() < (midnight + timedelta(days=1)).timestamp() - 2:
        calendar.clock.sleep(1)
        calendar.step()
        calendar.clock.sleep(298.99)
        calendar.restart()  # also inside the repeated hour
    assert Counter(name for name, _ in calendar.runs()) == {
        "daily": 1,
        "day": 1,
        "cron": quarters,
        "interval": quarters,
    }
    assert len(set(calendar.runs())) == len(calendar.runs())


@pytest.mark.parametrize(("catch_up", "hours"), [("latest", [3, 4]), ("all", [1, 2, 3, 4]), ("none", [4])])
def test_catching_up(desk, simulate, catch_up, hours):
    desk.job("hourly", query="echo", schedule="0 * * * *", param__n=1, catch_up=catch_up)
    calendar = simulate(Calendar, now=(datetime(2026, 1, 1, 0, 30, tzinfo=UTC)).timestamp())
    calendar.clock.sleep(3 * 3600)
    calendar.restart()
    calendar.work()
    calendar.clock.sleep(1800)
    calendar.step()
    calendar.work()
    calendar.clock.seconds -= 3000  # a clock that is set back repeats nothing
    calendar.restart()
    for _ in range(55):
        calendar.clock.sleep(60)
        calendar.step()
    assert [due for _, due in calendar.runs()] == [f"2026-01-01T0{hour}:00:00Z" for hour in hours]


def test_an_edited_schedule_has_missed_nothing(desk, simulate):
    desk.job("daily", query="echo", schedule="30 2 * * *", param__n=1)
    calendar = simulate(Calendar, now=(datetime(2026, 1, 1, 2, 45, tzinfo=UTC)).timestamp())
    calendar.clock.sleep(9 * 3600)
    desk.job("daily", schedule="0 3 * * *")
    calendar.config.items = load_configuration(desk.folder).items
    calendar.step()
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
    assert [run["job"] for run in site.status()["failed_schedules"]] == ["broken"]
    site.job("broken", param__n="=1/1")
    site.cli("reload")
    site.cli("trigger", "broken")
    site.logged("(query: echo; parameters: n==1/1; SQL: ")
    assert site.status()["failed_schedules"] == []
    job_id = site.cli("trigger", "nightly").strip()
    (file,) = eventually(lambda: stub.files("results")[1:])
    yesterday = datetime.fromisoformat(site.history(job_id)[0]["due"]).date() - timedelta(days=1)
    assert file.path.read_text() == f"day,name,literal\n{yesterday},Nightly/report,=1+1\n"
    assert not stub.statuses()
    assert "Did you mean nightly" in site.cli("trigger", "nihgtly", expect=1)


@pytest.mark.parametrize("restarts", [False, True])
def test_jobs_go_on_with_a_warning_after_a_clock_that_ran_ahead_is_put_right(desk, simulate, restarts):
    desk.job("daily", query="echo", schedule="0 3 * * *", param__n=1)
    calendar = simulate(Calendar, now=datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp())
    calendar.clock.seconds += 20 * 86400
    calendar.step()
    calendar.work()
    request = calendar.platform.queue("echo", 0)
    request.as_row = lambda status, row=request.as_row: row(status) | {"ExecutionDateTime": None}
    calendar.stages.poller.step()
    calendar.clock.seconds -= 20 * 86400
    (calendar.restart if restarts else calendar.step)()
    assert "The clock went back from 2026-01-21" in calendar.problems()[0].message
    calendar.dispatch()
    assert len(calendar.workers.running) == 1  # the request that had no time of its own
    for _ in range(21):
        calendar.clock.sleep(86400)
        calendar.step()
    days = [due[8:10] for name, due in calendar.runs() if name == "daily"]
    assert days == ["21", *(f"{day:02}" for day in range(2, 23))]


@pytest.mark.parametrize(("catch_up", "most"), [("latest", 1), ("none", 1), ("all", 20)])
def test_runs_that_come_faster_than_they_finish(desk, simulate, catch_up, most):
    desk.job("tick", query="echo", schedule="every 1s", param__n=1, catch_up=catch_up)
    calendar, waiting = simulate(Calendar), []
    for second in range(1, 31):
        calendar.clock.sleep(1)
        calendar.step()
        if second % 3 == 0:
            calendar.workers.end()
        calendar.dispatch()
        waiting.append(calendar.journal.reports.job_counts()["waiting"])
    assert max(waiting) == pytest.approx(most, rel=0.1)


def test_a_schedule_that_cannot_go_on_stops_no_other(desk, simulate):
    for name in ("broken", "good"):
        desk.job(name, query="echo", schedule="every 1m", param__n=1)
    calendar = simulate(Calendar)
    broken = calendar.config.items.schedules["broken"]
    calendar.config.items.schedules["broken"] = replace(broken, times=Schedule("0 0 30 2 *", LONDON))
    calendar.clock.sleep(60)
    calendar.step()
    assert [name for name, _ in calendar.runs()] == ["good"]
    assert calendar.problems()[0].what == "Scheduling broken"


def test_each_iteration_is_a_job_with_its_own_values(desk, simulate):
    desk.query("sum", "SELECT :a + :b AS n", param__a="integer", param__b="integer")
    desk.job("fields", query="sum", schedule="every 1m", param__a=100, param__b=0)
    desk.job("fields", iteration__north__b=1, iteration__South__B="=1+1", iteration__south__a=200)
    calendar = simulate(Calendar)
    calendar.clock.sleep(60)
    calendar.step()
    calendar.work(seconds=1)
    assert calendar.platform.results() == [b"n\n101\n", b"n\n202\n"]
    assert [job["id"].rsplit("-", 1)[0] for job in calendar.history()] == ["fields-north", "fields-south"]
    desk.job("fields", iteration__west__c=1)
    (problem,) = load_configuration(desk.folder).items.problems["job fields"]
    assert "iteration.west: parameter 'c' is unknown" in problem
