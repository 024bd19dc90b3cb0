import http.client
import random
import ssl

import pytest
import urllib3

from platform_stub.errors import NotFound
from tests.stub.wire import Wire, digest
from tests.support.servers import eventually


def test_a_file_is_stored_once_however_often_it_is_sent(stub, wire):
    body = random.Random(1).randbytes(5_000_000)
    assert [wire.upload("results/a.csv", body).status_code for _ in range(2)] == [201, 200]
    [file] = stub.files()
    assert (file.handler, file.name, file.size, file.times_sent) == ("results", "a.csv", len(body), 2)
    assert file.path.read_bytes() == body
    assert wire.upload("results/a.csv", b"other").status_code == 409
    assert file.path.read_bytes() == body


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("results/a.csv", b"abc", {"Content-Digest": digest(b"abd")}, 400),
        ("results/a.csv", b"abc", {"Content-Digest": "md5=:abc:"}, 400),
        ("results/..%2Fstub.db", b"abc", {}, 400),
        ("results/a%20b.csv", b"abc", {}, 400),
        ("results", b"abc", {}, 400),
        ("results/a.csv", b"abc", {"Content-Type": "multipart/form-data; boundary=x"}, 400),
        pytest.param("status/a.csv", b"x" * (256 * 1024 + 1), {}, 413, id="large-status"),
    ],
)
def test_a_refused_upload_leaves_nothing(stub, wire, path, body, headers, status):
    assert wire.upload(path, body, **headers).status_code == status
    assert stub.files() == []
    assert list((stub.data / "scratch").iterdir()) == []


def test_an_upload_that_breaks_off_is_not_stored(stub, wire):
    context = ssl.create_default_context(cafile=stub.ca_file)
    context.load_cert_chain(*wire.session.cert)
    connection = http.client.HTTPSConnection("127.0.0.1", stub.address.connector_port, context=context)
    connection.request("POST", "/files/results/a.csv", b"x" * 3_000_000, {"Content-Length": "9000000"})
    scratch = stub.data / "scratch"
    eventually(lambda: any(scratch.iterdir()))
    connection.close()
    eventually(lambda: not any(scratch.iterdir()))
    assert stub.files() == []
    assert wire.upload("results/a.csv", b"whole").status_code == 201


@pytest.mark.parametrize("path", ["results/a.csv", "results"])
@pytest.mark.parametrize("content", [b"", b"a\r\n--b\r\n\r\n" * 300_000], ids=["empty", "large"])
def test_a_multipart_upload_stores_its_file_part(stub, wire, path, content):
    body, content_type = urllib3.encode_multipart_formdata({"note": "x", "file": ("a.csv", content)})
    assert wire.upload(path, body, **{"Content-Type": content_type}).status_code == 201
    [file] = stub.files("results")
    assert (file.name, file.path.read_bytes()) == ("a.csv", content)


def test_naming_another_connectors_file_does_not_reach_it(stub, wire, tmp_path):
    Wire(stub, stub.issue_certificate(tmp_path, "other", "other")).upload("results/theirs.csv", b"private")
    request = stub.request("a")
    wire.report(request, "Success", file="theirs.csv")
    with pytest.raises(NotFound):
        stub.result(request)


def test_a_file_that_was_lost_is_restored_when_it_is_sent_again(stub, wire):
    wire.upload("results/a.csv", b"n\n1\n")
    [file] = stub.files()
    file.path.write_bytes(b"")
    assert wire.upload("results/a.csv", b"n\n1\n").status_code == 200
    assert file.path.read_bytes() == b"n\n1\n"
