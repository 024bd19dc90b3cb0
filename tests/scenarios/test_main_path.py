"""A real agent process against the stub, when nothing goes wrong."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from connector.results.table import BATCH_ROWS
from tests.support.servers import eventually
from tests.support.site import COUNT_TO, ENDLESS, parse_csv
from tests.support.web import issue

NOW = datetime.now(UTC)
DRIVERS = {"psycopg", "pymysql", "asyncmy", "pymssql", "oracledb", "pyodbc", "sqlalchemy", "pyarrow"}


def test_a_postgresql_result_arrives_as_psql_writes_it(site, stub, postgresql):
    sql = """SELECT i, i * 1.10 AS amount, 'a, "b"' || chr(10) || 'Zoë 東京' AS text, nullif(i % 3, 0) AS gap,
             '' AS empty, i % 2 = 0 AS even, i / 7.0::float8 AS ratio, '\\xdead'::bytea AS raw,
             ARRAY[i, 2] AS list, timestamptz '2026-03-29 00:00:00.25+00' + i * interval '1 minute' AS at,
             date '2026-01-01' + i AS day FROM generate_series(1, 5000) AS i WHERE i > {}"""
    sql = " ".join(sql.split())
    site.source("pg", **postgresql.keys(), timezone="Europe/London")
    site.query("all", sql.format(":after") + "; -- the end", "pg", param__after="integer")
    site.env["TZ"] = "America/Lima"
    site.start()
    request = stub.wait(stub.request("all", "after=10"))
    expected = postgresql.psql("-c", f"\\copy ({sql.format(10)}) TO STDOUT CSV HEADER", zone="Europe/London")
    assert stub.result(request.id) == expected
    assert (request.row_count, request.message) == (4990, f"4990 rows in {request.result_files[0]}")
    assert re.fullmatch(r"all_1_\d{8}T\d{6}Z_[0-9a-f]{32}\.csv", request.result_files[0])
    assert site.statuses(request.id) == ["Accepted", "Success"]
    eventually(lambda: not site.spooled())


def test_once_runs_overdue_requests_in_order_and_leaves_the_future_one(site, stub):
    hours = [-1, -3, 2, -2, -3]
    ids = stub.request_many([("echo", f"n={n}", NOW + timedelta(hours=hour)) for n, hour in enumerate(hours)])
    bad = stub.request("echo", "n=1,234")
    other = stub.request("echo", "n=9", connector="elsewhere")
    stub.fault(page_size=2)
    site.cli("run", "--once")
    assert [file.path.read_text() for file in stub.files("results")] == [f"n\n{n}\n" for n in (1, 4, 3, 0)]
    assert [stub.get(i).status for i in (ids[2], other)] == ["Accepted", "Queued"]
    assert site.statuses(bad) == ["Rejected"]
    assert "parameter n (integer): '1,234' is not" in stub.get(bad).message


def test_a_request_waits_for_its_time(site, stub):
    site.start()
    site.result("echo", "n=0")
    at = datetime.now(UTC) + timedelta(seconds=1.5)
    request_id = stub.request("echo", "n=1", at=at)
    assert stub.wait(request_id).status == "Success"
    started = datetime.fromisoformat(site.history(request_id)[0]["attempts"][0]["started_at"])
    assert started + timedelta(milliseconds=1) >= at


@pytest.mark.parametrize("form", ["one file", "encrypted", "pkcs12"])
def test_each_form_of_certificate(site, stub, form):
    client, path = issue("site"), site.folder / "identity"
    stub.register(client.save(site.folder, "public")[0])
    if form == "pkcs12":
        protection = serialization.BestAvailableEncryption(b"s3cret!")
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(b"", client.key, client.certificate, None, protection)
        )
    else:
        path.write_text(client.key_pem(b"s3cret!" if form == "encrypted" else None) + client.pem)
    site.platform(client_certificate="identity", client_key=None, client_key_password="${env:KEY_PASSWORD}")
    site.env["KEY_PASSWORD"] = "s3cret!"
    request_id = stub.request("echo", "n=1")
    site.cli("run", "--once")
    assert stub.get(request_id).status == "Success"
    if form != "one file":
        site.env["KEY_PASSWORD"] = "wrong-one"
        printed = site.cli("run", expect=78)
        assert "Check client_key_password" in printed and "wrong-one" not in printed


def test_only_the_pinned_authority_is_trusted(site, stub):
    site.platform(ca_certificate=issue("other", authority=True).save(site.folder, "other")[0])
    site.env |= dict.fromkeys(("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE"), str(stub.ca_file))
    assert "isn't trusted" in site.cli("run", "--once", expect=1)
    assert stub.polls == 0


def test_nothing_is_polled_by_default(site, stub):
    site.platform(remote_query_execution_enabled=None)
    assert "Polling is off" in site.cli("run", "--once")
    assert stub.polls == 0


def test_the_platform_can_name_only_what_is_offered(site, stub):
    site.query("hidden", "SELECT 1", remote="false")
    site.query("hidden-and-broken", "SELECT :x", remote="no")
    site.query("broken", "SELECT :x")
    site.query("text", "SELECT :v AS v", param__v="text")
    site.start()
    assert site.failure("ecko") == "There is no query named 'ecko'. Did you mean echo?"
    assert site.failure("hidden").startswith("There is no query named 'hidden'.")
    assert site.failure("hidden-and-broken").startswith("There is no query")
    assert site.failure("=cmd()\nSELECT 1").startswith("There is no query")
    assert "queries/broken.properties: sql: :x is not a declared parameter" in site.failure("broken")
    assert "larger than the limit of 64 KiB" in site.failure("text", "v=" + "x" * 70_000)
    for text in ("=Now()", "${env:HOME}", "'; DROP TABLE t; --"):
        assert parse_csv(site.result("TEXT", json.dumps({"V": text}))) == [["v"], [text]]


def test_results_of_every_size_agree_with_their_row_count(site, stub):
    site.query("count", COUNT_TO, param__n="integer")
    site.start()
    for rows in (0, 1, BATCH_ROWS, 2 * BATCH_ROWS + 1, 20_000):
        request = stub.wait(stub.request("count", f"n={rows}"))
        assert request.row_count == rows
        assert stub.result(request.id).decode() == "i\n" + "".join(f"{i + 1}\n" for i in range(rows))


def test_endpoint_checks_have_a_lane_of_their_own(site, stub):
    site.query("slow", ENDLESS, description="Takes, well, for ever")
    site.query("hidden", "SELECT 1", remote="false")
    site.source("gone", type="sql", url="sqlite:///gone.db")
    site.start()
    stub.request("slow")
    site.logged("Running slow")
    assert site.result("connector:test", "source=db") == b"source,status\ndb,ok\n"
    assert re.match(r"Failed: .*gone.db can't be opened", site.failure("connector:test", "source=gone"))
    assert "There is no source named 'nope'" in site.failure("connector:test", "source=nope")
    assert parse_csv(site.result("connector:catalog")) == [
        ["query", "source", "description", "parameter", "type", "required", "default"],
        ["echo", "db", "", "n", "integer", "t", ""],
        ["slow", "db", "Takes, well, for ever", "", "", "", ""],
    ]


@pytest.mark.platform_stub(hold=True)
def test_held_polls_pick_up_without_waiting_for_the_interval(site, stub):
    site.platform(poll_interval="24h")
    site.start()
    for n in range(5):
        assert site.result("echo", f"n={n}") == f"n\n{n}\n".encode()
    assert stub.polls <= 14
    assert site.stop() == 0


def test_the_daemon_imports_no_driver(site, stub, postgresql):
    site.run_at_start(
        """
        import atexit, os, pathlib, sys
        listing = pathlib.Path(__file__).with_name(f"modules-{os.getpid()}")
        atexit.register(lambda: listing.write_text(" ".join(sys.modules)))
        """
    )
    site.source("pg", **postgresql.keys())
    site.query("parquet", "SELECT 1 AS n", "pg", format="parquet")
    for scheme in ("mysql", "mssql", "oracle", "postgresql+psycopg"):
        name = scheme.replace("+", "-")
        site.source(name, type="sql", url=f"{scheme}://127.0.0.1:1/x", username="u", password="unused-1")
        site.query(name, "SELECT :n AS n FROM t", name, param__n="integer")
    site.start()
    assert site.result("parquet").startswith(b"PAR1") and site.result("echo", "n=1")
    site.cli("reload")
    assert site.stop() == 0 and "disabled" not in site.log
    modules = (site.folder / f"modules-{site.agent.pid}").read_text().split()
    packages = {name.partition(".")[0] for name in modules}
    assert "requests" in packages and not packages & DRIVERS


def test_it_runs_on_a_python_that_was_built_without_memfd_create(site, stub):
    site.run_at_start("import os; vars(os).pop('memfd_create', None)")
    request_id = stub.request("echo", "n=1")
    site.cli("run", "--once")
    assert stub.result(request_id) == b"n\n1\n"
