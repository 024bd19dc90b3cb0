"""A state folder from any release opens, whole.

Each sample is the state folder, or a dump of the shared journal, of an agent that was killed with these
requests: 1 done (an increment), 2 rejected, 3 with a refused result, 4 and 5 with unsent results (a small
and a large one), 6 running and 7 due in 2999. It has a status file in flight, and the local job `yearly`.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from connector.journal.shared.schema import MIGRATIONS
from connector.journal.sqlite import FORMAT_VERSION
from tests.support.site import parse_csv
from tests.support.web import issue

FIXTURES = Path(__file__).with_name("fixtures")


def configure(site):
    site.sqlite("INSERT INTO t VALUES (1, '2026-03-04 12:00:00')")
    increment = {"incremental__column": "at", "incremental__key": "id", "incremental__start": "2026-01-01"}
    site.query("events", "SELECT * FROM t WHERE at >= :since", **increment)
    site.query("slow", "SELECT 6 AS n")
    site.job("yearly", query="events", schedule="0 0 1 1 *", catch_up="none")


def use_new_database(desk, postgresql):
    database = f"journal_{os.urandom(4).hex()}"
    postgresql.execute(f"CREATE DATABASE {database}")
    desk.settings(journal_url=postgresql.admin_url.rpartition("/")[0] + f"/{database}")
    return database


def move_journal(desk, postgresql, and_back):
    history = desk.history()
    use_new_database(desk, postgresql)
    assert "connector journal move" in desk.cli("run", expect=78)
    assert "with 7 jobs, is now in PostgreSQL" in desk.cli("journal", "move")
    if and_back:
        shutil.rmtree(desk.state)
        desk.cli("journal", "move")
        assert "connector journal move" in desk.cli("run", expect=78)
        desk.settings(journal_url=None)
        assert desk.history() == history
    else:
        shutil.rmtree(desk.state)


IN_PLACE = [(version, 0) for version in range(1, FORMAT_VERSION + 1)]
# A move upgrades the journal first, so the oldest and the newest stand for all. A second move takes it back.
MOVED = [(1, 1), (FORMAT_VERSION, 1), (FORMAT_VERSION, 2)]


@pytest.mark.parametrize(("version", "moves"), IN_PLACE + MOVED)
def test_every_released_format_opens_and_its_work_goes_on(desk, version, moves, request):
    shutil.unpack_archive(FIXTURES / f"journal-{version}.zip", desk.state)
    adopt(desk)
    if moves:
        move_journal(desk, request.getfixturevalue("postgresql"), and_back=moves == 2)
    require_that_the_work_goes_on(desk)


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_every_released_shared_format_opens_and_its_work_goes_on(desk, version, postgresql, tmp_path):
    shutil.unpack_archive(FIXTURES / f"shared-journal-{version}.zip", tmp_path)
    database = use_new_database(desk, postgresql)
    postgresql.psql("-c", f"\\connect {database}", "-f", tmp_path / "dump.sql")
    adopt(desk)
    require_that_the_work_goes_on(desk)


def adopt(desk):
    configure(desk)
    desk.sqlite("INSERT INTO t VALUES (2, '2026-03-04 12:00:00')")
    issue("client").save(desk.folder, "client")
    (desk.folder / "outbox").mkdir()
    desk.platform(file_handler_url="outbox", remote_query_execution_enabled="false")
    desk.cli("adopt")


def require_that_the_work_goes_on(desk):
    outbox = desk.folder / "outbox"
    assert [job["outcome"] or job["state"] for job in reversed(desk.history())] == [
        *("success", "rejected", "failed", "delivering", "delivering", "running", "waiting")
    ]
    for command in (["retry", 3], ["trigger", "yearly"], ["run", "--once"]):
        desk.cli(*command)
    results = {path.name.split("_")[1][:6]: path.read_text() for path in (outbox / "results").iterdir()}
    assert results.pop("5") == "i\n" + "".join(f"{i}\n" for i in range(1, 7001))
    assert results == {
        "3": "n\n3\n",
        "4": "n\n4\n",
        "6": "n\n6\n",
        "yearly": "id,at\n2,2026-03-04 12:00:00\n",
    }
    statuses = [
        (row[0], row[3]) for path in (outbox / "status").iterdir() for row in parse_csv(path.read_bytes())[1:]
    ]
    assert sorted(statuses) == [
        *[(n, status) for n in "456" for status in ("Accepted", "Success")],
        ("7", "Accepted"),
    ]
    assert desk.history(7)[0]["state"] == "waiting"


def test_a_newer_or_damaged_journal_is_refused_and_left_as_it_is(site):
    site.cli("run", "--once")
    path = site.state / "journal.db"
    with closing(sqlite3.connect(path)) as journal:
        journal.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    assert "Install the newer release" in site.cli("run", expect=78)
    path.write_bytes(damaged := b"not a database" * 1000)
    assert "move the state folder aside" in site.cli("run", expect=1)
    assert path.read_bytes() == damaged
