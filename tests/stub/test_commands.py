import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from platform_stub.connectors.authority import issue_client_certificate
from tests.stub.commands import run, serving
from tests.stub.wire import Wire


def test_serve_announces_itself_survives_a_kill_and_stops_cleanly(tmp_path):
    data = tmp_path / "data"
    with serving(data) as (process, printed, address):
        assert re.match(r"admin password +\S{16}", process.stdout.readline())
        assert address["pid"] == process.pid
        assert all(address[key] in printed for key in ("service_url", "file_handler_url", "ca_file"))
        assert (data / "stub.json").stat().st_mode & 0o077 == 0
        assert "request 1" in run(data, "request", "a").stdout
        assert f"process {process.pid}" in run(data, "serve", code=1).stderr
        taken = run(tmp_path / "other", "serve", "--connector-port", address["port"], code=1)
        assert "Address already in use" in taken.stderr
    assert "request 2" in run(data, "request", "b").stdout
    with serving(data) as (process, _, _):
        assert "request 3" in run(data, "request", "c").stdout
        process.terminate()
        assert (process.wait(), process.stdout.read()) == (0, "")
    assert not (data / "stub.json").exists()


def test_a_mistyped_folder_is_not_created(tmp_path):
    assert "platform-stub serve" in run(tmp_path / "typo", "request", "a", code=1).stderr
    assert not (tmp_path / "typo").exists()


def test_register_lets_a_connector_in(stub, tmp_path):
    certificate = issue_client_certificate(tmp_path, "site", "north")
    assert "CN=north as north" in run(stub.data, "register", certificate[0], "--connector", "north").stdout
    assert Wire(stub, certificate).get("$filter=ConnectorName eq 'north'").status_code == 200


def test_request_takes_values_and_a_time(stub):
    result = run(stub.data, "request", "readings", "day=2026-03-04", "note=a=b; c", "--at", "+1h")
    assert "No certificate is registered" in result.stderr
    assert json.loads(stub.get(1).parameters) == {"day": "2026-03-04", "note": "a=b; c"}
    assert stub.get(1).execution_time > datetime.now(UTC) + timedelta(minutes=59)
    run(stub.data, "cancel", 1)
    assert stub.get(1).status == "Cancelling"


@pytest.mark.parametrize(
    "arguments", [[], ["a", "b"], ["a", "x=1", "x=2"], ["a", "--at", "03/04/2026"], ["a", "--connector", ""]]
)
def test_wrong_usage_queues_nothing(stub, arguments):
    run(stub.data, "request", *arguments, code=2)
    assert stub.counts() == {}


@pytest.mark.parametrize(("status", "code"), [("Success", 0), ("Rejected", 1)])
def test_wait_prints_the_final_status(stub, wire, status, code):
    token = wire.get().headers["Queue-Token"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run, stub.data, "request", "a", "--wait", code=code)
        wire.get(headers={"Prefer": "hold=10", "Queue-Token": token})
        wire.report(1, status, "as \x1b[31mreported")
    assert f"1 {status}: as  [31mreported" in waiting.result().stdout


def test_a_file_queues_all_its_rows_or_none(stub, tmp_path):
    file = tmp_path / "backfill.csv"
    file.write_text("day,at\n2026-03-04,2026-03-05\n2026-03-05,03/06/2026\n")
    assert "line 3: at:" in run(stub.data, "request", "readings", "--from", file, code=1).stderr
    assert stub.counts() == {}
    file.write_text("day,at\n2026-03-04,2026-03-05\n2026-03-05,2026-03-06\n")
    assert "2 requests" in run(stub.data, "request", "readings", "site=N", "--from", file).stdout
    assert json.loads(stub.get(2).parameters) == {"site": "N", "day": "2026-03-05"}


def test_fault_switches_on_and_off(stub, wire):
    run(stub.data, "fault", "--error", 503, "--retry-after", "2m", "--on", "polls")
    assert "error = 503 on polls" in run(stub.data, "fault", "--field", "Id=Key").stdout
    assert wire.get().headers["Retry-After"] == "120"
    assert "rate: expected a number" in run(stub.data, "fault", "--rate", "nan", code=1).stderr
    assert "No faults" in run(stub.data, "fault", "--clear").stdout
    assert wire.get().status_code == 200
