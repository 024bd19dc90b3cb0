"""Standby hosts on a shared journal."""

import json
from contextlib import closing

import pytest
import requests

from tests.support.cluster import Cluster
from tests.support.servers import eventually, free_port
from tests.support.site import COUNT_TO, ENDLESS, parse_csv


@pytest.fixture
def cluster(tmp_path, stub, postgresql):
    with closing(Cluster(tmp_path, stub, postgresql, lease="4s")) as cluster:
        yield cluster
    for host in cluster.hosts:
        print(host.log)
        assert "Traceback" not in host.log and postgresql.password not in host.log


def test_a_standby_repeats_no_part_of_an_increment_that_was_refused(cluster, stub):
    increment = {"incremental__column": "id", "incremental__key": "id", "incremental__start": 0}
    for host in cluster.hosts:
        host.query("new", "SELECT id FROM t WHERE id >= :since", max_file_rows=1000, **increment)
        host.sqlite(f"INSERT INTO t (id) {COUNT_TO.replace(':n', '3000')}")
    first, _ = cluster.start()
    stub.fault(refuse_name="part003")
    first.failure("new")
    stub.fault(refuse_name=None, error=413, on="results")
    first.failure("new")  # which has condensed the first job's log
    stub.clear_faults()
    assert list(first.state.glob("scratch/*"))
    first.stop()
    assert not list(first.state.glob("scratch/*"))
    assert stub.wait(stub.request("new")).status == "Success"
    rows = [row for file in stub.files("results") for row in parse_csv(file.path.read_bytes())[1:]]
    assert sorted(int(row[0]) for row in rows) == list(range(1, 3001))


def test_a_standby_sends_the_lost_hosts_result_and_goes_on_from_its_mark(cluster, stub):
    increment = {"incremental__column": "id", "incremental__key": "id", "incremental__start": 0}
    for host in cluster.hosts:
        host.query("random", COUNT_TO.replace("SELECT i FROM", "SELECT random() FROM"), param__n="integer")
        host.query("new", "SELECT id FROM t WHERE id >= :since", **increment)
        host.sqlite("INSERT INTO t (id) VALUES (1), (2)")
    first, second = cluster.start()
    assert first.result("new") == b"id\n1\n2\n"
    stub.fault(error=503, on="results")
    request_id = stub.request("random", "n=200000")
    first.logged("Sending results of random failed")
    (saved,) = [path.read_bytes() for path in (first.state / "scratch").iterdir() if not path.suffix]
    cluster.await_takeover(second, first.lose_with_its_disk)
    stub.clear_faults()
    assert stub.wait(request_id).status == "Success" and stub.result(request_id) == saved
    second.sqlite("INSERT INTO t (id) VALUES (3)")
    assert second.result("new") == b"id\n3\n" and "Running random" not in second.log


def test_commands_and_monitoring_work_on_the_standby(cluster, stub):
    for host in cluster.hosts:
        host.query("slow", ENDLESS)
    cluster.hosts[1].settings(metrics_listen=f"127.0.0.1:{(port := free_port())}")
    first, second = cluster.start()
    request_id = stub.request("slow")
    report = eventually(lambda: (now := second.status())["open_jobs"] and "So far" in json.dumps(now) and now)
    assert (report["healthy"], report["role"], report["problems"]) == (True, "standby", [])
    assert [host["role"] for host in report["hosts"]] == ["active", "standby"]
    second.cli("cancel", request_id)
    assert stub.wait(request_id).message == "Cancelled: the operator asked for it."
    with requests.Session() as session:
        session.trust_env = False
        assert session.get(f"http://127.0.0.1:{port}/healthz").status_code == 200
        assert "connector_active 0.0" in session.get(f"http://127.0.0.1:{port}/metrics").text
    second.query("added", "SELECT 2 AS two")
    second.cli("reload")
    eventually(lambda: "Their configs differ" in first.cli("status"))
    assert first.stop() == 0
    assert second.result("added") == b"two\n2\n"
    assert [host["role"] for host in second.status()["hosts"]] == ["stopped", "active"]


def test_while_the_journal_is_out_of_reach_nothing_runs_and_no_attempt_is_lost(cluster, stub):
    host = cluster.hosts[0]
    host.query("slow", ENDLESS, attempts=1)
    host.start()
    running = stub.request("slow")
    host.logged("Running slow")
    host.link.cut()
    host.logged("has stopped all work")
    eventually(lambda: not host.workers())
    waiting = stub.request("connector:catalog")
    assert "The journal in PostgreSQL can't be used" in host.cli("status", expect=1)
    assert stub.get(waiting).status == "Queued"
    host.link.mend()
    host.logged("Running slow, attempt 1", times=2)
    assert (stub.wait(waiting).status, stub.get(running).status) == ("Success", "Accepted")


def test_a_host_that_was_cut_off_in_a_poll_is_healthy_as_a_standby_and_stops_when_told(cluster, stub):
    first, second = cluster.start()
    stub.fault(slow=6, on="polls")
    cluster.await_takeover(second, first.link.cut)
    first.link.mend()
    stub.clear_faults()
    first.logged("Polling failed")
    eventually(lambda: first.role == "standby" and not first.problems())
    second.link.cut()
    assert second.stop() == 0


def test_a_host_that_takes_the_lease_but_cannot_work_leaves_it_to_another(cluster, stub):
    first, second = cluster.hosts
    first.run_at_start(
        """
        from connector.journal.database import JournalUnavailable
        from connector.journal.store import Journal

        def refuse(*arguments, **keywords):
            raise JournalUnavailable("too many connections")

        Journal.recover = refuse
        """
    )
    first.start()
    eventually(lambda: "too many connections" in first.problems())
    second.start()
    assert second.result("echo", "n=1") == b"n\n1\n"


def test_a_result_that_cannot_be_saved_in_time_is_not_taken_for_a_slow_query(cluster, stub):
    host = cluster.hosts[0]
    host.query("many", COUNT_TO, param__n="integer", timeout="2s", attempts=1)
    host.run_at_start(
        """
        import time
        from connector.journal.database import JournalUnavailable
        from connector.journal.shared.spool import SharedSpool

        publish = SharedSpool.publish

        def hang_once(*arguments):
            SharedSpool.publish = publish
            time.sleep(2.5)
            raise JournalUnavailable("the connection was lost")

        SharedSpool.publish = hang_once
        """
    )
    host.start()
    assert host.result("many", "n=20000").endswith(b"20000\n")
