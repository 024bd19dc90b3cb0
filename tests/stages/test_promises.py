"""The promises, under any mix of polls, edits, cancels, lost replies, lag and restarts."""

import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from connector.config.load import load_configuration
from connector.journal.store import Journal
from connector.model.failures import Trouble
from connector.stages.stages import Stages
from connector.support.health import Health
from tests.stages.simulation import Killed, ManualClock, Platform, Workers
from tests.support.site import Site

RUN_TROUBLES = [Trouble.REQUEST, Trouble.PASSING, Trouble.SOURCE]
FINAL = ("Success", "Rejected")
QUERY_NAMES, SECONDS = ["echo", "pair", "pair", "pair", "unknown"], [-300, -200, -100, -1, 100]
MISHAP_NAMES = ["outage", "lost reply", "kill before the reply", "refusal"]
QUERIES, OFFSETS = st.sampled_from(QUERY_NAMES), st.sampled_from(SECONDS)
MISHAPS = st.lists(st.sampled_from(MISHAP_NAMES), max_size=2)


@cache
def template():
    folder = tempfile.TemporaryDirectory()
    site = Site(folder.name)
    site.query("pair", "SELECT :n AS n", param__n="integer", max_concurrent=2)
    site.settings(history_retention="1m")
    return load_configuration(site.folder), folder


class Agent(RuleBasedStateMachine):
    def __init__(self, slots=1):
        super().__init__()
        self.folder, self.clock = Path(tempfile.mkdtemp()), ManualClock(1_800_000_000)
        self.platform = Platform(template()[0].platform)
        self.starts, self.saved, self.journal = [], set(), None
        self.configure(slots)

    @initialize(slots=st.sampled_from([1, 3]))
    def configure(self, slots):
        config = template()[0]
        self.config = replace(config, agent=replace(config.agent, max_concurrent_jobs=slots))
        self.restart()

    @rule()
    def restart(self):
        if self.journal:
            self.journal.close()
        self.journal = Journal(self.folder, self.clock)
        self.workers = Workers(self.journal.spool, self.on_start)
        self.journal.recover()
        parts = (self.journal, self.platform, self.platform, self.workers, Health(self.clock), self.clock)
        self.stages = Stages(self.config, *parts, start_sender=lambda work: work())

    def jobs(self):
        return {int(job["parameters"][2:]): job for job in self.journal.reports.history(None, 999)}

    def on_start(self, task):
        revision, others = self.platform.revisions[task.values["n"]], list(self.workers.running.values())
        assert revision.due <= self.clock.now(), "it started early"
        assert revision.number not in self.saved, "it ran again with its result in the journal"
        assert len(others) < self.config.agent.max_concurrent_jobs
        assert sum(other.query == task.query for other in others) < task.query.max_concurrent
        assert all(self.platform.revisions[other.values["n"]].id != revision.id for other in others)
        waiting = [self.platform.revisions[n] for n, job in self.jobs().items() if job["state"] == "waiting"]
        overtaken = {other.query for other in waiting if other.due < revision.due}
        assert overtaken <= self.stages.dispatcher.holds.keys() - {revision.query}, "it went out of order"
        troubled = {
            job["query"] for job in self.jobs().values() if job["attempts"] and job["state"] == "waiting"
        }
        if self.config.agent.max_concurrent_jobs == 1 and not troubled and not self.source_was_down:
            assert not overtaken, "it went out of order"
        self.starts.append(revision.number)

    source_was_down = False

    @rule(requests=st.lists(st.tuples(QUERIES, OFFSETS), min_size=1, max_size=5))
    def queue(self, requests):
        for query, offset in requests:
            self.platform.queue(len(self.platform.rows), query, self.clock.now() + offset)

    @precondition(lambda self: self.platform.rows)
    @rule(pick=st.integers(0, 9), query=QUERIES, offset=OFFSETS)
    def edit(self, pick, query, offset):
        self.platform.queue(pick % len(self.platform.rows), query, self.clock.now() + offset)

    @precondition(lambda self: self.platform.rows)
    @rule(pick=st.integers(0, 9))
    def cancel(self, pick):
        row = self.platform.rows[pick % len(self.platform.rows)]
        row.status = row.status if row.status in FINAL else "Cancelling"

    @rule(imports=st.integers(0, 2))
    def poll(self, imports=0):
        self.platform.imports_between_pages, before = imports, self.jobs()
        self.stages.intake.step()
        jobs = self.jobs()
        for newer in (self.platform.revisions[n] for n in jobs.keys() - before.keys()):
            for older in self.platform.revisions[: newer.number]:
                if older.id == newer.id:
                    older.replaced_at = min(older.replaced_at, self.clock.now())
        self.clock.sleep(0.25)
        admitted = [
            self.platform.revisions[n].due
            for n in jobs.keys() - before.keys()
            if jobs[n]["state"] == "waiting"
        ]
        unseen = [
            row.due
            for row in self.platform.rows.values()
            if row.status == "Queued" and row.number not in jobs
        ]
        assert not (admitted and unseen and min(unseen) < max(admitted)), "a skipped row was overtaken"
        if self.stages.intake.caught_up:
            cancelling = [row.number for row in self.platform.rows.values() if row.status == "Cancelling"]
            assert all(jobs[n]["state"] in ("delivering", "done") for n in cancelling), "it wasn't cancelled"
        self.dispatch()

    @rule()
    def dispatch(self):
        self.stages.dispatcher.step()
        self.saved |= {n for n, job in self.jobs().items() if job["result_files"]}

    @precondition(lambda self: self.workers.running)
    @rule(
        pick=st.integers(0, 2),
        fault=st.sampled_from([None, None, None, *RUN_TROUBLES]),
        noticed=st.booleans(),
    )
    def end_a_run(self, pick=0, fault=None, noticed=True):
        self.source_was_down |= fault is Trouble.SOURCE
        self.workers.end(pick, fault)
        if noticed:
            self.dispatch()

    @rule(mishaps=MISHAPS, statuses_first=st.booleans())
    def deliver(self, mishaps=(), statuses_first=False):
        self.platform.mishaps = list(mishaps)
        try:
            for stage in [self.stages.results, self.stages.statuses][:: -1 if statuses_first else 1]:
                stage.step()
        except Killed:
            self.restart()

    @rule(count=st.integers(1, 9), dropped=st.booleans())
    def import_statuses(self, count, dropped=False):
        del self.platform.lagging[:dropped]
        self.platform.import_statuses(count)

    @rule(seconds=st.sampled_from([1, 100, 1000]))
    def wait(self, seconds):
        self.clock.sleep(seconds)
        self.stages.prune()

    @rule(chance=st.randoms(use_true_random=True))
    def busy_spell(self, chance):
        """Many steps, weighted so that requests get far. Lone rules seldom carry one to its end."""
        choice, number = chance.choice, chance.randrange
        self.queue([(choice(QUERY_NAMES), choice(SECONDS)) for _ in range(number(1, 7))])
        steps = [
            (6, lambda: self.poll(number(3))),
            (
                6,
                lambda: (
                    self.workers.running
                    and self.end_a_run(number(3), choice([*[None] * 9, *RUN_TROUBLES]), number(3))
                ),
            ),
            (6, lambda: self.deliver(chance.sample(MISHAP_NAMES, number(2)), number(2))),
            (2, lambda: self.import_statuses(number(4), dropped=not number(4))),
            (2, lambda: self.edit(number(99), choice(QUERY_NAMES), choice(SECONDS))),
            (2, lambda: self.cancel(number(99))),
            (1, lambda: self.wait(choice([100, 1000]))),
            (1, self.restart),
        ]
        for _, step in chance.choices(steps, [weight for weight, _ in steps], k=40):
            step()
            self.nothing_is_doubled()

    @rule(imports=st.integers(1, 2), queries=st.lists(QUERIES, min_size=4, max_size=8))
    def backlog_behind_lagging_rows(self, imports, queries):
        self.queue([("echo", -400)] * 3)
        self.poll()
        self.deliver()
        self.queue([(query, -1) for query in queries])
        self.poll(imports)

    @precondition(lambda self: self.workers.running)
    @rule(query=QUERIES)
    def edit_a_running_request(self, query):
        task = next(iter(self.workers.running.values()))
        self.edit(self.platform.revisions[task.values["n"]].id, query, -500)
        self.poll()

    @invariant()
    def nothing_is_doubled(self):
        results = self.platform.results()
        assert max(Counter(results).values(), default=1) == 1, "a request has two results"
        first_starts = list(dict.fromkeys(self.starts))
        for query in ("echo", "pair"):
            arrived = [n for n in results if self.platform.revisions[n].query == query]
            places = [(self.platform.revisions[n].due, first_starts.index(n)) for n in arrived]
            for (due, start), (later_due, later_start) in combinations(places, 2):
                assert due < later_due or start < later_start, "results arrived out of order"
        for revision in self.platform.revisions:
            finals = {
                (status, message.partition(" This status is a repeat")[0])
                for status, message in revision.reported
                if status in FINAL
            }
            assert len(finals) <= 1, "a request has two final statuses"
            assert not finals or revision.reported[-1][0] in FINAL, "Accepted came after the final status"

    def settle(self):
        for _ in range(200):
            self.poll()
            while self.workers.running:
                self.end_a_run()
            self.deliver()
            self.import_statuses(999)
            if (
                all(row.status in FINAL for row in self.platform.rows.values())
                and not self.journal.outbox.any_unsent()
            ):
                return
            self.wait(1000)
        raise AssertionError("a request was lost")

    def teardown(self):
        try:
            self.settle()
            self.nothing_is_doubled()
        finally:
            self.journal.close()
            shutil.rmtree(self.folder)


TestAgent = Agent.TestCase
TestAgent.settings = settings(max_examples=120, stateful_step_count=12)


def test_an_unanswered_status_is_sent_again_at_doubling_intervals():
    agent = Agent()
    agent.queue([("unknown", 0)])
    minutes = []
    for minute in range(110):
        count = len(agent.platform.rows[0].reported)
        agent.poll()
        agent.deliver()
        agent.wait(60)
        minutes += [minute] * (len(agent.platform.rows[0].reported) - count)
    assert minutes == [0, 15, 45, 105]
    assert (
        agent.platform.rows[0]
        .reported[-1][1]
        .endswith("To run the request anew, give it a new execution time.")
    )
    agent.teardown()


def test_history_is_pruned_but_never_while_the_platform_lists_it():
    agent = Agent()
    agent.queue([("echo", -2), ("echo", -1)])
    agent.poll()
    agent.end_a_run()
    agent.end_a_run()
    agent.deliver()
    agent.platform.rows[0].status = "Success"
    agent.restart()
    agent.wait(40 * 86400)
    assert agent.jobs().keys() == {0, 1}  # no sweep has shown yet what is still listed
    agent.poll()
    agent.deliver()
    agent.wait(1)
    assert agent.jobs().keys() == {1}
    agent.teardown()
    assert agent.starts == [0, 1]


def test_an_older_revision_finishes_first_and_gets_no_further_status():
    agent = Agent(slots=3)
    agent.queue([("pair", -100)])
    agent.poll()
    agent.deliver()
    agent.edit(0, "pair", -200)
    agent.poll()
    assert agent.starts == [0]
    agent.teardown()
    assert agent.starts == agent.platform.results() == [0, 1]
    assert [[status for status, _ in revision.reported] for revision in agent.platform.revisions] == [
        ["Accepted"],
        ["Accepted", "Success"],
    ]
