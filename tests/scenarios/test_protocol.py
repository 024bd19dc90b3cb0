"""The wire format, against platforms that differ from the stub or misbehave."""

import base64
import gzip
import hashlib
import json
import time
from contextlib import suppress
from email import message_from_bytes
from email.utils import formatdate

import pytest
import responses
from hypothesis import given
from hypothesis import strategies as st

from connector.config.load import load_platform
from connector.model.errors import InputError
from connector.net.failures import HttpFailure, retry_after
from connector.net.http import HttpClient
from connector.net.tls import TlsFiles, load_material
from connector.remote import request_object
from connector.remote.pages import parse_page
from connector.remote.request_object import RequestObject
from tests.support.servers import eventually
from tests.support.site import COUNT_TO, parse_csv

ROOT = "https://platform.example/odata"


def row(request_id, **fields):
    plain = {"ConnectorName": "connector", "QueryName": "echo", "ExecutionDateTime": None, "Status": "Queued"}
    return {"Id": request_id, **plain, "Parameters": "n=1", **fields}


def requests_at(desk, url, authority=None, **keys):
    desk.platform(service_url=url, **keys)
    context = load_material(TlsFiles(authority=authority)).context()
    return RequestObject(load_platform(desk.folder), HttpClient(lambda: context))


def ids(requests):
    return [request.id for page in requests.scan(with_accepted=False) for request in page.requests]


def posted(server, handler):
    return [call for call in server.calls if call.path.startswith(f"/files/{handler}/")]


def status_rows(server):
    return [fields for call in posted(server, "status") for fields in parse_csv(call.body)[1:]]


@responses.activate
def test_the_poll_on_the_wire(desk):
    responses.get(f"{ROOT}/ConnectorRequests", json={"value": []})
    ids(requests_at(desk, ROOT))
    ids(requests_at(desk, ROOT, connector_name="O'Neil & co+", status__cancelling="", held_polls="off"))
    first, second = (call.request for call in responses.calls)
    assert first.url.replace("%20", " ") == (
        f"{ROOT}/ConnectorRequests?$filter=ConnectorName eq 'connector' and "
        "(Status eq 'Queued' or Status eq 'Cancelling')&$orderby=ExecutionDateTime,Id"
    )
    assert (first.headers["Accept"], first.headers["Prefer"]) == ("application/json", "hold=25")
    assert "'O''Neil%20%26%20co%2B'%20and%20(Status%20eq%20'Queued')&" in second.url
    assert "Prefer" not in second.headers


@responses.activate
def test_pages_in_every_dialect(desk):
    responses.get(
        f"{ROOT}/ConnectorRequests", json={"value": [row(1)], "@odata.nextLink": "a?$skiptoken=x%2By"}
    )
    responses.get(f"{ROOT}/a", status=302, headers={"Location": "/odata/b"})
    responses.get(f"{ROOT}/b", status=503)
    responses.get(f"{ROOT}/b", json={"value": [], "@nextLink": f"{ROOT}/c"})
    responses.get(f"{ROOT}/c", json={"value": [row("g-2")], "odata.nextLink": "d"})
    responses.get(
        f"{ROOT}/d",
        json={"d": {"results": [row(3), row(4, Status="Success"), row(5, ConnectorName="x")], "__next": "c"}},
    )
    assert ids(requests_at(desk, ROOT)) == ["1", "g-2", "3"]
    assert responses.calls[1].request.url.endswith("skiptoken=x%2By")


@pytest.mark.parametrize(
    "elsewhere",
    [
        "https://other.example/a",
        "http://platform.example/a",
        "//platform.example:8443/a",
        "https://x\\@platform.example/",
    ],
)
@responses.activate
def test_no_link_or_redirect_leads_to_another_origin(desk, elsewhere):
    responses.get(f"{ROOT}/ConnectorRequests", json={"value": [], "@odata.nextLink": elsewhere})
    responses.get(f"{ROOT}/ConnectorRequests", status=307, headers={"Location": elsewhere})
    for _ in range(2):
        with pytest.raises(HttpFailure, match="points to another server"):
            ids(requests_at(desk, ROOT))
    assert len(responses.calls) == 2


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters()) | st.just("Queued"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["d", "value", "results", "__next"]), inner)
    ),
    max_leaves=5,
)
ROWS = st.lists(
    st.dictionaries(st.sampled_from(list(row(1))), JSON, max_size=2).map(lambda odd: row(1) | odd), max_size=3
)


@given(
    st.binary()
    | (JSON | ROWS.map(lambda rows: {"value": rows})).map(lambda value: json.dumps(value).encode())
)
def test_any_page_gives_rows_or_our_own_error(desk, body):
    with suppress(InputError):
        assert all(
            request.id.isprintable() for request in parse_page(body, load_platform(desk.folder)).requests
        )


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


@pytest.mark.parametrize(
    "start", [b"", b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"]
)
def test_a_silent_or_dripping_platform_meets_the_deadline(desk, web, monkeypatch, start):
    def drip(call):
        if len(server.calls) > 1:
            return {"value": [row(1)]}
        call.wfile.write(start)
        while not server.closing.wait(0.1):
            call.wfile.write(start[-1:] and b" ")
        return None

    monkeypatch.setattr(request_object, "POLL_SECONDS", 1)
    server = web(drip, tls=True)
    requests = requests_at(desk, server.url, server.ca_file)
    with pytest.raises(HttpFailure, match="didn't answer in time"):
        ids(requests)
    assert ids(requests) == ["1"]


@pytest.fixture
def capped(site):
    """Each of the agent's processes gets 256 MiB and 20 seconds of processor time."""
    limits = "from resource import *; setrlimit(RLIMIT_DATA, (2**28,) * 2); setrlimit(RLIMIT_CPU, (20, 20))"
    (site.folder / "sitecustomize.py").write_text(limits)
    site.env["PYTHONPATH"] = str(site.folder)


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
        if "/results/" in call.path and len(times) < 3:
            return (
                call.reply(429, Retry_After="2")
                if len(times) == 1
                else call.reply(307, Location="/files/elsewhere")
            )
        return call.reply(200, "OK", Content_Type="text/html")

    server = platform(lambda call: {"value": [row(1, QueryName="count", Parameters="n=20000")]}, upload)
    site.query("count", COUNT_TO, param__n="integer")
    site.cli("run", "--once")
    assert times[1] - times[0] >= 2
    assert len({(call.path, call.body) for call in posted(server, "results")}) == 1 and len(times) == 3
    assert (
        retry_after({"Retry-After": formatdate(1090, usegmt=True), "Date": formatdate(1000, usegmt=True)})
        == 90
    )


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
    assert server.calls[0].path.startswith("/odata/Jobs?$filter=Agent%20eq") and server.calls[
        0
    ].path.endswith("RunAt,Key")

    def file_in(call):
        (part,) = message_from_bytes(
            f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode() + call.body
        ).get_payload()
        assert call.path.endswith(f"upload?name={part.get_filename()}")
        return parse_csv(part.get_payload(decode=True))

    files = [file_in(call) for call in posted(server, "status")]
    assert files[0][0] == ["Key", "ConnectorName", "ExecutionDateTime", "Status", "ResultFile", "RowCount"]
    assert sorted((fields[0], fields[2], fields[3]) for file in files for fields in file[1:]) == [
        *[("7", "2026-07-01T10:00:00Z", status) for status in ("ACK", "DONE")],
        *[("8", "1970-01-01T00:00:00Z", status) for status in ("ACK", "ERROR")],
    ]
    assert file_in(posted(server, "results")[0]) == [["n"], ["1"]]


def test_the_stub_in_v2_with_other_fields_and_multipart(site, stub):
    stub.fault(dialect="v2", fields={"Id": "RequestKey"}, page_size=1)
    site.platform(field__id="RequestKey", upload_as="multipart")
    site.query("count", COUNT_TO, param__n="integer")
    stub.request("echo", "n=1")
    site.start()
    assert site.result("count", "n=100000").endswith(b"\n100000\n")
