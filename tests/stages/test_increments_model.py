"""Whatever happens to an increment's jobs, every row arrives once, in a file that a Success names."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from connector.config.load import load_configuration
from connector.journal.upkeep import NAMED_FILES
from connector.model.errors import InputError
from connector.model.failures import Trouble
from tests.stages.simulation import FINAL, Killed, Simulation
from tests.support.site import parse_csv

BERLIN = ZoneInfo("Europe/Berlin")
LOOK_BACK = 20 * 60
# Shortly before Berlin's clocks go forward, and back.
STARTS = [datetime(2026, 3, 29, 0, tzinfo=UTC), datetime(2026, 10, 25, 0, tzinfo=UTC)]
MISHAPS = ["outage", "lost reply", "kill before the reply", "refusal", "wrong certificate"]


class World(Simulation):
    """An agent, with a table that is written to, a platform that has users, and an operator."""

    def __init__(self, config, folder, desk, seed):
        super().__init__(config, folder, now=STARTS[seed % 2].timestamp())
        self.desk, self.random = desk, random.Random(seed)
        self.platform.page_size = 100
        self.clock_error = 0
        self.rows_written = 0
        # Files that the operator gave up on when the platform had them, and the agent couldn't know.
        self.abandoned = set()

    @property
    def true_time(self):
        return self.clock.now() - self.clock_error

    # The source

    def commit(self, seconds_late=0):
        """Times are local and in whole minutes, so many rows tie."""
        at = datetime.fromtimestamp(self.true_time - seconds_late, BERLIN).strftime("%Y-%m-%d %H:%M")
        ids = range(self.rows_written, self.rows_written + self.random.randint(1, 5))
        self.desk.sqlite("INSERT INTO t VALUES " + ", ".join(f"({row_id}, '{at}')" for row_id in ids))
        self.rows_written += len(ids)

    def commit_late(self):
        self.commit(seconds_late=self.random.choice([60, LOOK_BACK / 2, LOOK_BACK - 60]))

    # Time

    def let_time_pass(self):
        self.clock.sleep(self.random.choice([30, 300, 1200]))

    def set_the_clock(self, error=None):
        if error is None:
            error = self.random.choice([0, 0, -90, 90, 20 * 86_400])
        self.clock.seconds += error - self.clock_error
        self.clock_error = error

    # The platform's users

    def request(self, request_id=None):
        return self.platform.queue("new", self.true_time - 200, request_id, parameters="")

    def open_requests(self):
        return [row for row in self.platform.rows.values() if row.status not in FINAL]

    def give_a_new_time(self):
        for row in self.open_requests()[:1]:
            self.request(row.id)

    def cancel_on_the_platform(self):
        for row in self.open_requests()[:1]:
            row.status = "Cancelling"

    # The operator

    def cancel(self):
        for job in self.journal.reports.open_jobs(1):
            self.abandoned |= {file["name"] for file in job["kept_files"]} & self.platform.files.keys()
            self.journal.jobs.cancel(job["id"], "the operator asked for it.", by_platform=False)

    def retry(self):
        for job in self.history():
            if job["state"] == "done" and job["kept_files"]:
                with suppress(InputError):
                    self.journal.jobs.retry(job["id"])

    def change_the_size_of_parts(self):
        self.desk.query("new", max_file_rows=self.random.choice([None, 2, 3]))
        self.config = load_configuration(self.desk.folder)
        self.restart()

    # The agent

    def poll(self):
        self.stages.poller.step()
        self.dispatch()

    def end_the_query(self):
        """Its result is recorded only by a later step, so a kill may come first."""
        if self.workers.running:
            self.workers.end(trouble=self.random.choice([*[None] * 6, Trouble.PASSING, Trouble.REQUEST]))

    def send_with_mishaps(self):
        self.platform.mishaps = [None] * self.random.randrange(3) + self.random.choices(MISHAPS, k=2)
        try:
            self.random.choice([self.stages.results.step, self.deliver])()
        except Killed:
            self.restart()
        self.platform.mishaps = []

    def get_a_result_under_way(self):
        if not self.open_requests():
            self.request()
        for step in (self.poll, self.end_the_query, self.dispatch, self.send_with_mishaps):
            step()

    def import_statuses(self):
        self.platform.import_statuses(self.random.randint(1, 9))

    # What must hold

    def named_files(self):
        return {name for revision in self.platform.revisions for name in revision.named_files}

    def rows_in(self, names):
        files = (parse_csv(self.platform.files[name][1]) for name in names)
        return Counter(int(row[0]) for file in files for row in file[1:])

    def check_that_no_row_came_twice(self):
        results = {name for name, (handler, _) in self.platform.files.items() if handler != "status"}
        for names in (self.named_files(), results - self.abandoned):
            assert max(self.rows_in(names).values(), default=1) == 1
        # A Success for an execution time that has since changed may be lost on the platform.
        named = Counter(name for row in self.platform.rows.values() for name in row.named_files)
        assert max(named.values(), default=1) == 1, "two requests name one file"

    def check_that_the_spool_has_just_what_the_journal_names(self):
        named = {key for (key,) in self.journal._db.rows(NAMED_FILES) if key}
        assert set(self.journal.spool.keys()) == named

    def settle(self):
        """With the clock put right and no more mishaps, one more request brings all that is left."""
        self.set_the_clock(error=0)
        self.stages.scheduler.step()
        last = self.request()
        for _ in range(50):
            self.stages.sweeper.step()
            self.work(seconds=30, every=30)
            if not self.open_requests():
                break
        assert last.status == "Success"
        assert self.rows_in(self.named_files()) == Counter(range(self.rows_written))


STEPS = {
    World.commit: 6,
    World.commit_late: 3,
    World.let_time_pass: 5,
    World.set_the_clock: 1,
    World.request: 1,
    World.give_a_new_time: 3,
    World.cancel_on_the_platform: 1,
    World.cancel: 1,
    World.retry: 2,
    World.change_the_size_of_parts: 1,
    World.restart: 1,
    World.poll: 3,
    World.end_the_query: 2,
    World.send_with_mishaps: 2,
    World.get_a_result_under_way: 7,
    World.deliver: 2,
    World.import_statuses: 3,
}


@pytest.mark.parametrize("seed", range(8))
def test_every_row_arrives_once_in_a_file_that_a_success_names(desk, simulate, seed):
    desk.source("db", timezone="Europe/Berlin")
    desk.query(
        "new",
        "SELECT id, at FROM t WHERE at >= :since",
        incremental__column="at",
        incremental__key="id",
        incremental__start="2026-01-01",
        incremental__look_back=f"{LOOK_BACK}s",
        max_file_rows=2,
    )
    world = simulate(World, desk=desk, seed=seed)
    for step in world.random.choices(list(STEPS), list(STEPS.values()), k=150):
        step(world)
        world.stages.scheduler.step()  # which notices a clock that was put back
        world.check_that_no_row_came_twice()
    world.settle()
    world.check_that_no_row_came_twice()
    world.check_that_the_spool_has_just_what_the_journal_names()
    assert world.rows_written > 30
