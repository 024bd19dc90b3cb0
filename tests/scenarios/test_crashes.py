"""Kills, signals, crashed workers and full disks."""

import os
import shutil
import signal

import pytest

from tests.support.servers import eventually
from tests.support.site import COUNT_TO, ENDLESS


@pytest.fixture
def running(site, postgresql, gate):
    """A query `gated` on PostgreSQL. Returns a count of its statements that are running there."""
    site.source("pg", **postgresql.keys())
    site.query("gated", f"SELECT one FROM {gate.name}", "pg", retry_delay="0s")
    return lambda: postgresql.running(gate.name)


def test_a_kill_after_accepted_and_another_mid_query(site, stub, gate, running):
    site.cli("pause")
    site.start()
    first = stub.request("gated")
    stub.wait(first, "Accepted")
    site.kill()
    site.cli("resume")
    site.start()
    eventually(running)
    site.kill()
    gate.open()
    later = stub.request("echo", "n=2")
    site.start()
    assert [stub.wait(i).status for i in (first, later)] == ["Success", "Success"]
    assert site.statuses(first) == site.statuses(later) == ["Accepted", "Success"]
    assert len(site.history(first)[0]["attempts"]) == 2


def test_a_saved_result_is_sent_after_a_kill_and_never_run_again(site, stub):
    site.query("random", COUNT_TO.replace("SELECT i FROM", "SELECT random() FROM"), param__n="integer")
    stub.fault(error=503, on="results")
    site.start()
    request_id = stub.request("random", "n=10000")
    site.logged("Sending results of random failed")
    site.kill()
    (saved,) = [path.read_bytes() for path in (site.state / "spool").iterdir()]
    (site.state / "spool" / "stray.partial").write_text("left by a kill")
    assert "Success" not in site.statuses(request_id)
    stub.clear_faults()
    site.start()
    assert stub.wait(request_id).status == "Success"
    assert stub.result(request_id) == saved
    assert site.log.count("Running random") == 1
    assert stub.files("results")[0].received_at <= stub.statuses(request_id)[-1].received_at
    eventually(lambda: not site.spooled())


def test_import_lag_with_a_restart_gives_one_run(site, stub):
    stub.fault(import_lag=600)
    request_id = stub.request("echo", "n=1")
    for _ in range(2):
        site.start()
        polls = stub.polls
        eventually(lambda: stub.polls > polls + 5 and "Success" in site.statuses(request_id))  # noqa: B023
        assert stub.get(request_id).status == "Queued"
        site.stop()
    assert site.statuses(request_id) == ["Accepted", "Success"]
    assert len(stub.files("results")) == 1


def test_a_second_agent_names_the_first(site):
    site.start()
    site.logged("is starting")
    assert f"process id {site.agent.pid}" in site.cli("run", expect=1)
    assert site.state.stat().st_mode & 0o777 == 0o700


def test_one_slot_survives_a_rejected_a_failing_and_a_timed_out_request(site, stub):
    site.query("failing", "SELECT nothing_there FROM t")
    site.query("slow", ENDLESS, timeout="300ms")
    ids = [stub.request(name) for name in ("unknown", "failing", "slow")] + [stub.request("echo", "n=1")]
    site.start()
    messages = [stub.wait(i).message for i in ids]
    assert messages[1] == "Failed: SQLite: no such column: nothing_there."
    assert messages[2].startswith("Failed: the query timed out after 300ms")
    assert [site.statuses(i) for i in ids] == [
        ["Rejected"],
        ["Accepted", "Rejected"],
        ["Accepted", "Rejected"],
        ["Accepted", "Success"],
    ]


def test_sigterm_to_the_group_lets_the_job_finish_and_starts_no_other(site, stub, gate, running):
    first, waiting = stub.request("gated"), stub.request("echo", "n=1")
    site.start()
    eventually(running)
    os.kill(site.workers()[0], signal.SIGTERM)  # as KillMode=control-group would
    os.killpg(site.agent.pid, signal.SIGTERM)
    site.logged("Stopping.")
    gate.open()
    assert site.agent.wait(30) == 0
    assert [stub.get(i).status for i in (first, waiting)] == ["Success", "Accepted"]


def test_a_job_that_outlasts_the_grace_keeps_its_attempt(site, stub, gate, running):
    site.settings(shutdown_grace="200ms")
    site.query("gated", source="pg", attempts=1)
    request_id = stub.request("gated")
    site.start()
    eventually(running)
    assert site.stop() == 0
    assert not running() and stub.get(request_id).status == "Accepted"
    gate.open()
    site.cli("run", "--once")
    assert stub.get(request_id).status == "Success"


def test_a_time_out_stops_the_query_on_the_server(site, running):
    site.query("gated", source="pg", timeout="2s")
    site.start()
    assert site.failure("gated").startswith("Failed: the query timed out after 2s")
    assert not running()


@pytest.mark.parametrize("victim", ["agent", "worker"])
def test_a_kill_leaves_no_query_running_on_the_server(site, stub, running, victim):
    site.query("gated", source="pg", attempts=1)
    request_id = stub.request("gated")
    site.start()
    eventually(running)
    os.kill(site.agent.pid if victim == "agent" else site.workers()[0], signal.SIGKILL)
    eventually(lambda: not running(), 10)
    if victim == "agent":
        site.agent.wait()
        site.start()
    assert stub.wait(request_id).message.startswith("Failed: its one attempt is used")


def test_a_crashed_worker_costs_an_attempt_and_a_frozen_one_is_killed(site, stub):
    site.query("slow", ENDLESS, retry_delay="0s")
    request_id = stub.request("slow")
    site.start()
    eventually(lambda: site.is_querying(request_id))
    os.kill(site.workers()[0], signal.SIGKILL)
    site.logged("attempt 2.")
    eventually(lambda: site.is_querying(request_id))
    os.kill(site.workers()[0], signal.SIGSTOP)
    stub.cancel(request_id)
    assert site.result("echo", "n=1") == b"n\n1\n"  # in the one slot
    assert "the worker process was killed" in site.history(request_id)[0]["attempts"][0]["ending"]


def test_a_connection_lost_mid_query_is_tried_again(site, stub, postgresql, gate, running):
    request_id = stub.request("gated")
    site.start()
    eventually(running)
    drop = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'connector-agent'"
    postgresql.execute(drop)
    gate.open()
    assert stub.wait(request_id).status == "Success"
    assert len(site.history(request_id)[0]["attempts"]) == 2
    postgresql.execute(drop)  # an idle connection that was dropped costs no attempt
    site.result("gated")
    assert len(site.history()[0]["attempts"]) == 1


def test_an_unreachable_source_holds_only_its_own_jobs(site, stub, postgresql, gate, running):
    site.query("gated", source="pg", attempts=1)
    site.source("brief", **postgresql.keys(), wait="1s")
    site.query("impatient", "SELECT 1", "brief")
    gate.open()
    with postgresql.down():
        held = stub.request("gated")
        site.start()
        assert site.result("echo", "n=1") == b"n\n1\n"
        assert site.failure("impatient").startswith("Failed: source brief was out of reach for 1s.")
        eventually(lambda: "source pg is down" in site.status()["open_jobs"][0]["reason"])
    assert stub.wait(held, timeout=60).status == "Success"
    assert "Reaching source pg works again" in site.log


def test_a_lost_state_folder_strands_nothing(site, stub):
    request_id = stub.request("echo", "n=1")
    site.cli("pause")  # which is lost with the folder
    site.start()
    stub.wait(request_id, "Accepted")
    site.kill()
    shutil.rmtree(site.state)
    site.start()
    assert stub.wait(request_id).status == "Success"


def test_the_state_folder_belongs_to_one_platform(site, stub):
    stub.request("echo", "n=1")
    site.cli("run", "--once")
    site.platform(service_url=stub.service_url.replace("127.0.0.1", "localhost"))
    assert "connector adopt" in site.cli("run", expect=78)
    site.cli("adopt")
    site.cli("run", "--once")


def test_a_disk_that_fills_mid_result(site, stub, small_disk):
    site.query(
        "wide", COUNT_TO.replace("SELECT i FROM", "SELECT hex(zeroblob(500)) FROM"), param__n="integer"
    )
    ids = stub.request_many([("wide", "n=40", None)] * 500)
    site.start()
    assert stub.wait(ids[-1], timeout=90).status == "Success"
    eventually(lambda: not site.spooled())
    assert "is full" in site.failure("wide", "n=100000")
    assert not site.spooled() and len(stub.files("results")) == 500
    assert site.result("echo", "n=1") == b"n\n1\n"


def test_a_disk_that_someone_else_fills_loses_nothing(site, stub, small_disk):
    site.start()
    site.result("echo", "n=0")
    with pytest.raises(OSError, match="No space"):
        (site.state / "ballast").write_bytes(bytes(110_000_000))
    ids = stub.request_many([("echo", f"n={n}", None) for n in range(20)])
    site.logged("Writing the journal failed")
    (site.state / "ballast").unlink()
    assert [stub.wait(i).status for i in ids] == ["Success"] * 20
    assert all(site.statuses(i) == ["Accepted", "Success"] for i in ids)


def test_a_low_disk_holds_requests_and_says_so(site, stub, small_disk):
    small_disk.leave_free(50 * 2**20)
    ids = stub.request_many([("echo", f"n={n}", None) for n in range(20)])
    site.start()
    eventually(lambda: "disk" in site.problems())
    small_disk.leave_free(None)
    assert [stub.wait(i).status for i in ids] == ["Success"] * 20
    assert len(site.history(ids[0])[0]["attempts"]) == 1
