"""The wire format, against platforms that differ from the stub or misbehave."""

import base64
import gzip
import hashlib
import json
import time
from email import message_from_bytes

import pytest

from tests.remote.rows import row
from tests.support.servers import eventually
from tests.support.site import COUNT_TO, parse_csv


def posted(server, handler):
    return [call for call in server.calls if call.path.startswith(f"/files/{handler}/")]


def status_rows(server):
    return [fields for call in posted(server, "status") for fields in parse_csv(call.body)[1:]]


def test_odd_json_in_parameters_rejects_only_its_row(site, platform):
    rows = json.dumps({"value": [row(1, Parameters="deep"), row(2, Parameters="twice"), row(3)]})
    rows = rows.replace('"deep"', '{"n":' * 700 + "1" + "}" * 700).replace('"twice"', '{"n": 1, "n": 2}')
    server = platform(lambda call: call.reply(200, rows))
    site.cli("run", "--once")
    assert {fields[0]: fields[3] for fields in status_rows(server)} == {
        "1": "Rejected",
        "2": "Rejected",
        "3": "Success",
    }


def test_an_absent_field_is_empty_unless_it_seems_to_have_another_name(site, platform):
    site.query("echo", default__n=0)
    bare = {
        "ConnectorName": "connector",
        "QueryName": "echo",
        "Status": "Queued",
        "Created": "2020-01-01T00:00Z",
    }
    rows = [
        bare | {"Id": 1, "RunAt": "2999-01-01T00:00:00Z"},
        bare | {"Id": 2, "Args": "n=5"},
        bare | {"Id": 3},
    ]
    server = platform(lambda call: {"value": rows})
    assert "It has no Parameters, but has 'Args'. Check field.parameters" in site.cli("run", "--once")
    assert [(fields[0], fields[3]) for fields in status_rows(server)] == [("3", "Accepted"), ("3", "Success")]


def test_sigterm_during_the_first_poll_starts_no_job(site, platform):
    server = platform(lambda call: server.closing.wait() and None)
    site.job("job", query="echo", schedule="0 0 29 2 *", param__n=1)
    site.cli("trigger", "job")
    site.start()
    eventually(lambda: server.calls)
    assert site.stop() == 0 and "Running echo" not in site.log


def test_a_bad_row_never_stops_the_others(site, platform):
    rows = [None, row(None), row("x" * 999), row(1, ExecutionDateTime="soon"), row(2, QueryName="\ud800\0")]
    rows += [
        row(3, Parameters=[1]),
        row(4, Parameters={"n": 4}, ExecutionDateTime="2020-01-01T01:00:00.1234567+01:00"),
    ]
    rows += [row('a,"b"/../c'), row(4, Parameters="n=5")]
    server = platform(lambda call: {"value": rows})
    for _ in range(2):
        assert "Reading a request failed" in site.cli("run", "--once")
    final = {fields[0]: (fields[2], fields[3]) for fields in status_rows(server)}
    assert final == dict.fromkeys("123", ("", "Rejected")) | {
        "4": ("2020-01-01T00:00:00.1234567Z", "Success"),
        'a,"b"/../c': ("", "Success"),
    }
    first, second = posted(server, "results")
    assert first.body == b"n\n4\n" and second.path.count("/") == 3 and ".." not in second.path
    for call in [*posted(server, "status"), first]:
        assert (
            call.headers["Content-Digest"]
            == f"sha-256=:{base64.b64encode(hashlib.sha256(call.body).digest()).decode()}:"
        )
        assert call.headers["Content-Type"].startswith("text/csv") and "Content-Encoding" not in call.headers


@pytest.fixture
def capped(site):
    """Each of the agent's processes gets 256 MiB and 20 seconds of processor time."""
    site.run_at_start(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        """
    )


def test_a_page_over_the_limit_is_refused(site, platform, capped):
    bomb = gzip.compress(bytes(2**24)) * 200
    server = platform(lambda call: call.reply(200, bomb, Content_Encoding="gzip"))
    assert "over the limit of 64 MiB" in site.cli("run", "--once", expect=1)
    site.source("api", type="rest", url=server.url, ca_certificate=server.ca_file)
    site.query("bomb", source="api", path="x")
    assert "over the limit of 64 MiB" in site.cli("query", "bomb", expect=1)


def test_parameters_files_and_formulas_over_their_limits_are_refused(site, platform, capped):
    server = platform(lambda call: {"value": [row(1, Parameters="n=" + "9" * 10_000_000), row(2)]})
    with site.query("huge").open("ab") as file:
        file.truncate(2**32)
    site.job("long", query="echo", schedule="every 1h", param__n="=" + "(" * 500_000)
    printed = site.cli("run", "--once")
    assert all(limit in printed for limit in ("limit of 64 KiB", "limit of 1 MiB", "4,096 characters"))
    assert {fields[0]: fields[3] for fields in status_rows(server)} == {"1": "Rejected", "2": "Success"}


def test_retry_after_is_honoured_and_the_same_bytes_go_again(site, platform):
    times = []

    def upload(call):
        if "/results/" in call.path:
            times.append(time.monotonic())
            if len(times) == 1:
                return call.reply(429, Retry_After="2")
            if len(times) == 2:
                return call.reply(307, Location="/files/elsewhere")
        return call.reply(200, "OK", Content_Type="text/html")

    server = platform(lambda call: {"value": [row(1, QueryName="count", Parameters="n=20000")]}, upload)
    site.query("count", COUNT_TO, param__n="integer")
    site.cli("run", "--once")
    assert times[1] - times[0] >= 2
    assert len({(call.path, call.body) for call in posted(server, "results")}) == 1 and len(times) == 3


def test_a_platform_with_its_own_names(site, platform):
    names = {"id": "Key", "connector_name": "Agent", "query_name": "Report", "execution_time": "RunAt"}
    names |= {"parameters": "Args", "status": "State"}
    good = {
        "Key": "7",
        "Agent": "connector",
        "Report": "echo",
        "RunAt": "2026-07-01T12:00:00",
        "Args": "n=1",
        "State": "NEW",
    }
    rows = [good, good | {"Key": "8", "Report": "failing", "RunAt": "/Date(0)/", "Args": None}]
    server = platform(lambda call: {"d": {"results": rows}})
    site.query("failing", "SELECT nothing")
    site.platform(
        **{f"field__{ours}": theirs for ours, theirs in names.items()}, platform_timezone="Europe/Paris"
    )
    site.platform(
        status__queued="NEW", status__accepted="ACK", status__success="DONE", status__failed="ERROR"
    )
    site.platform(status_column__RequestId="Key", status_column__message="", status_column__Timestamp="")
    site.platform(
        upload_path="{handler}/upload?name={file}",
        upload_as="multipart",
        remote_query_execution_object_name="Jobs",
    )
    site.cli("run", "--once")
    poll = server.calls[0].path
    assert poll.startswith("/odata/Jobs?$filter=Agent%20eq") and poll.endswith("RunAt,Key")

    def file_in(call):
        (part,) = message_from_bytes(
            f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode() + call.body
        ).get_payload()
        assert call.path.endswith(f"upload?name={part.get_filename()}")
        return parse_csv(part.get_payload(decode=True))

    files = [file_in(call) for call in posted(server, "status")]
    assert files[0][0] == ["Key", "ConnectorName", "ExecutionDateTime", "Status", "ResultFile", "RowCount"]
    assert sorted((fields[0], fields[2], fields[3]) for file in files for fields in file[1:]) == [
        ("7", "2026-07-01T10:00:00Z", "ACK"),
        ("7", "2026-07-01T10:00:00Z", "DONE"),
        ("8", "1970-01-01T00:00:00Z", "ACK"),
        ("8", "1970-01-01T00:00:00Z", "ERROR"),
    ]
    assert file_in(posted(server, "results")[0]) == [["n"], ["1"]]


def test_the_stub_in_v2_with_other_fields_and_multipart(site, stub):
    stub.fault(dialect="v2", fields={"Id": "RequestKey"}, page_size=1)
    site.platform(field__id="RequestKey", upload_as="multipart")
    site.query("count", COUNT_TO, param__n="integer")
    stub.request("echo", "n=1")
    site.start()
    assert site.result("count", "n=100000").endswith(b"\n100000\n")
