"""Pauses, progress, the audit trail and the metrics that alerts rest on."""

import hashlib
import json
import subprocess
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import eventually, free_port
from tests.support.site import COUNT_TO


def metrics(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {
        (sample.name.removeprefix("connector_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def test_a_pause_holds_one_source_through_a_restart_and_its_wait_does_not_count(site, stub):
    site.source("plant", type="sql", url="sqlite:///plant.db", wait="0s")
    site.query("one", "SELECT 1 AS n", "plant")
    site.cli("pause", "PLANT")  # before the agent starts, and while the file is away
    site.start()
    held = stub.request("one")
    stub.wait(held, "Accepted")
    assert site.result("echo", "n=1") == b"n\n1\n"
    assert site.result("connector:test", "source=plant") == b"source,status\nplant,paused\n"
    report = site.status()
    assert report["healthy"] and "paused" in report["open_jobs"][0]["reason"]
    (site.folder / "data.db").rename(site.folder / "plant.db")
    site.cli("resume", "plant")
    assert stub.wait(held).status == "Success"

    site.cli("pause", "--until", "3s")
    assert site.result("one") == b"n\n1\n"


def test_status_watch_shows_rows_and_bytes_grow(site, stub):
    site.query("many", COUNT_TO, param__n="integer", compression="gzip")
    stub.request("many", f"n={10**12}")
    site.start()
    with subprocess.Popen(site.command("status", "--watch", "--json"), stdout=subprocess.PIPE) as watch:
        try:
            seen = set()
            for line in watch.stdout:
                seen |= {
                    (job["rows"], job["bytes"]) for job in json.loads(line)["open_jobs"] if job.get("bytes")
                }
                if len(seen) == 2:
                    break
        finally:
            watch.terminate()
    earlier, later = sorted(seen)
    assert 0 < earlier[0] < later[0] and earlier[1] <= later[1]


def test_history_says_who_asked_for_what_and_what_went(site, platform):
    row = {
        "Id": 7,
        "ConnectorName": "connector",
        "QueryName": "echo",
        "ExecutionDateTime": "2026-01-01T00:00:00Z",
        "Parameters": "n=5",
        "Status": "Queued",
        "CreatedBy": "night shift",
    }
    platform(lambda call: {"value": [row, row | {"Id": 8, "QueryName": "nope"}]})
    site.platform(field__requested_by="CreatedBy")
    log = site.cli("run", "--once")
    digest, sql_hash = (hashlib.sha256(text).hexdigest() for text in (b"n\n5\n", b"SELECT :n AS n"))
    (closing_line,) = [line for line in log.splitlines() if "[7] Success" in line]
    for text in (closing_line, site.cli("history", 7)):
        assert all(fact in text for fact in ("night shift", "n=5", digest, sql_hash))

    def ids(*options):
        return [job["id"] for job in site.history(*options)]

    assert ids("--query", "ECHO", "--since", "1h") == ["7"] and ids("--outcome", "Rejected") == ["8"]
    assert ids("--since", "2999-01-01") == []


def test_a_failed_iteration_and_a_source_that_is_down_show_by_name_after_a_restart(site, stub):
    site.settings(metrics_listen=f"127.0.0.1:{(port := free_port())}")
    site.query("parse", "SELECT json(:text) AS parsed", param__text="text")
    site.job(
        "fields", query="parse", schedule="every 1s", iteration__north__text=1, iteration__south__text="{"
    )
    site.source("gone", type="files", folder="gone")
    site.query("files", source="gone", pattern="*")
    stub.request("files")
    site.start()
    site.logged("Failed: SQLite: malformed JSON")
    eventually(lambda: stub.files("results") and "gone" in site.problems())
    site.cli("pause", "db")
    site.stop()
    site.start()
    eventually(site.live)
    found = metrics(port)
    assert (found["source_up", "gone"], found["source_up", "db"], found["source_paused", "db"]) == (0, 1, 1)
    assert found["query_jobs_finished_total", "failed", "parse"] >= 1
    assert (
        found["last_success_timestamp_seconds", "parse"]
        > found["last_success_timestamp_seconds", "echo"]
        == 0
    )
    assert [run["job"] for run in site.status()["failed_schedules"]] == ["fields/south"]
