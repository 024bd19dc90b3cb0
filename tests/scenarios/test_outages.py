"""A platform that is down, slow, forgetful or refusing, and requests that change."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.servers import eventually
from tests.support.site import COUNT_TO, ENDLESS


def test_starting_while_the_platform_is_down(site, stub):
    site.job("tick", query="echo", schedule="every 1s", param__n=7)
    stub.stop()
    request_id = stub.request("echo", "n=1")
    site.start()
    site.logged("Running echo", times=2)
    report = eventually(lambda: (report := site.status()) and not report["healthy"] and report)
    assert "Can't connect to 127.0.0.1" in report["problems"][0]["message"]
    assert site.log.count("Polling failed") == 1
    stub.start()
    assert stub.wait(request_id).status == "Success"
    assert sum(file.path.read_text() == "n\n7\n" for file in stub.files("results")) >= 2
    assert {row.request_id for row in stub.statuses()} == {str(request_id)}
    assert "Polling works again" in site.log
    eventually(lambda: site.status()["healthy"])


@pytest.mark.parametrize(
    "fault", [{"drop_reply": True}, {"login_page": True}, {"error": 500}, {"error": 404}]
)
def test_only_an_acknowledgement_brings_success(site, stub, fault):
    stub.fault(on="results", **fault)
    request_id = stub.request("echo", "n=1")
    assert "not delivered yet" in site.cli("run", "--once", expect=1)
    assert site.statuses(request_id) == ["Accepted"]
    stub.clear_faults()
    site.cli("run", "--once")
    assert site.statuses(request_id) == ["Accepted", "Success"]
    assert len(stub.files("results")) == 1


@pytest.mark.parametrize("fault", [{"drop_reply": True}, {"error": 422}])
def test_a_status_file_is_sent_until_it_is_taken(site, stub, fault):
    stub.fault(on="status", **fault)
    request_id = stub.request("echo", "n=1")
    site.start()
    site.logged("Sending statuses failed")
    site.kill()
    stub.clear_faults()
    site.cli("run", "--once")
    assert site.statuses(request_id) == ["Accepted", "Success"]


@pytest.mark.parametrize("rows", [1, 20_000])
def test_a_refused_result_fails_and_is_kept_for_retry(site, stub, rows):
    site.query("count", COUNT_TO, param__n="integer")
    stub.fault(error=413, on="results")
    site.start()
    message = site.failure("count", f"n={rows}")
    assert message.startswith("Failed: the result was refused") and "HTTP 413" in message
    assert site.status()["spool"]["refused_files"] == 1
    stub.clear_faults()
    assert "will be sent now" in site.cli("retry", 1)
    (file,) = eventually(lambda: stub.files("results"))
    assert file.path.read_text().count("\n") == rows + 1
    eventually(lambda: "result delivered after all" in site.cli("history", 1))
    assert "no refused file" in site.cli("retry", 1, expect=1)
    assert site.statuses(1) == ["Accepted", "Rejected"]


def test_a_stuck_handler_holds_up_no_other_and_stops_at_the_spool_limit(site, stub):
    site.settings(spool_limit="5B")
    site.query("stuck", "SELECT :n AS n", param__n="integer", handler="archive")
    stub.fault(error=503, on="archive")
    stuck = stub.request_many([("stuck", f"n={n}", None) for n in range(4)])
    site.start()
    assert site.result("echo", "n=1") == b"n\n1\n"
    jobs = site.status()["open_jobs"]
    assert [job["state"] for job in jobs] == ["delivering", "delivering", "waiting", "waiting"]
    assert "HTTP 503" in jobs[0]["reason"] and "over spool_limit" in jobs[2]["reason"]
    stub.clear_faults()
    assert stub.wait(stuck[-1]).status == "Success"
    assert [file.path.read_text() for file in stub.files("archive")] == [f"n\n{n}\n" for n in range(4)]


def test_uploads_that_hang_hold_up_no_other_query(site, stub):
    for n in range(6):
        site.query(f"slow{n}", "SELECT 1", handler="archive")
        stub.request(f"slow{n}")
    stub.fault(slow=60, on="archive")
    site.start()
    assert site.result("echo", "n=1") == b"n\n1\n"
    assert stub.counts()["Accepted"] == 6


def test_cancelling(site, stub):
    site.query("slow", ENDLESS)
    unseen = stub.request("echo", "n=0")
    stub.cancel(unseen)
    running, waiting, by_operator = stub.request("slow"), stub.request("slow"), stub.request("slow")
    site.start()
    site.logged("Running slow")
    for request_id in (waiting, running):
        stub.cancel(request_id)
        assert stub.wait(request_id).message == "Cancelled: the platform asked for it."
    site.logged(f"[{by_operator}] Running slow")
    site.cli("cancel", by_operator)
    assert stub.wait(by_operator).message == "Cancelled: the operator asked for it."
    assert site.result("echo", "n=1") == b"n\n1\n"
    assert site.statuses(unseen) == ["Rejected"] and stub.get(unseen).message.startswith("Cancelled: ")
    assert "already finished" in site.cli("cancel", running, expect=1)
    assert "There is no job" in site.cli("cancel", 99, expect=1)


def test_a_finished_job_keeps_its_outcome_when_cancelled(site, stub):
    stub.fault(error=503, on="results")
    request_id = stub.request("echo", "n=1")
    site.start()
    site.logged("Sending results of echo failed")
    stub.cancel(request_id)
    polls = stub.polls
    eventually(lambda: stub.polls > polls + 2)
    stub.clear_faults()
    assert stub.wait(request_id).status == "Success"


def test_an_edit_replaces_a_waiting_request_and_a_requeue_runs_anew(site, stub):
    request_id = stub.request("echo", "n=1", at=datetime.now(UTC) + timedelta(hours=1))
    site.start()
    stub.wait(request_id, "Accepted")
    stub.edit(request_id, parameters="n=2", at=datetime.now(UTC))
    stub.wait(request_id, "Success")
    stub.requeue(request_id)
    stub.wait(request_id, "Success")
    assert [file.path.read_text() for file in stub.files("results")] == ["n\n2\n"] * 2
    assert [job["outcome"] for job in site.history(request_id)] == ["success", "success", "replaced"]


def test_concurrent_jobs_keep_their_limits_and_their_order(site, stub, postgresql, gate):
    site.settings(max_concurrent_jobs=3)
    site.source("pg", **postgresql.keys())
    sql = f"SELECT :n AS n FROM {gate.name}"
    site.query("pair", sql, "pg", param__n="integer", max_concurrent=2, handler="pair")
    site.query("single", sql, "pg", param__n="integer")
    stub.request_many([("pair", f"n={n}", None) for n in range(4)])
    stub.request_many([("single", "n=9", None)] * 2 + [("echo", "n=1", None)])
    site.start()
    eventually(lambda: postgresql.running(gate.name) == 3)
    running = [job["id"] for job in site.status()["open_jobs"] if job["state"] == "running"]
    assert running == ["1", "2", "5"]
    gate.open()
    eventually(lambda: stub.counts() == {"Success": 7})
    assert [file.path.read_text() for file in stub.files("pair")] == [f"n\n{n}\n" for n in range(4)]


def test_a_paged_backlog_starts_in_order_while_imports_shift_the_pages(site, stub):
    start = datetime.now(UTC) - timedelta(days=1)
    order = [n * 37 % 300 for n in range(300)]
    stub.request_many([("echo", f"n={n}", start + timedelta(seconds=n)) for n in order])
    stub.fault(page_size=7, import_lag=0.05)
    stub.fault(error=503, on="polls", rate=0.1, seed=1)
    site.start()
    eventually(lambda: stub.counts() == {"Success": 300}, 90)
    assert [file.path.read_text() for file in stub.files("results")] == [f"n\n{n}\n" for n in range(300)]


def test_a_backlog_drains_though_no_scan_reaches_its_end(site, stub):
    stub.request_many([("echo", f"n={n}", None) for n in range(600)])
    stub.fault(page_size=2)
    stub.fault(error=404, login_page=True, on="polls", rate=0.03, seed=1)
    site.start()
    eventually(lambda: stub.counts() == {"Success": 600}, 45)
    assert [file.path.read_text() for file in stub.files("results")] == [f"n\n{n}\n" for n in range(600)]
