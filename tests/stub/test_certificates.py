import subprocess

import pytest
import requests

from platform_stub.connectors.authority import issue_client_certificate
from platform_stub.errors import Invalid, StubError
from platform_stub.testing import Stub
from tests.stub.wire import Wire


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def signed(tmp_path):
    """A company authority, and a certificate that it signed."""
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    openssl(tmp_path, f"{new} -subj /CN=company -keyout ca.key -out ca.pem")
    openssl(tmp_path, f"{new} -subj /CN=connector -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key")
    return tmp_path / "leaf.pem", tmp_path / "leaf.key"


def test_an_unregistered_or_missing_certificate_fails_the_handshake(stub, wire, tmp_path):
    stranger = Wire(stub, issue_client_certificate(tmp_path, "stranger", "connector"))
    with pytest.raises(requests.ConnectionError):
        stranger.get()
    stranger.session.cert = None
    with pytest.raises(requests.ConnectionError):
        stranger.get()
    assert stub.polls == 0


def test_two_certificates_with_one_subject_rotate_and_removal_hits_open_connections(stub, wire, tmp_path):
    newer = Wire(stub, stub.issue_certificate(tmp_path, name="newer"))
    assert (wire.get().status_code, newer.get().status_code) == (200, 200)
    stub.unregister(wire.certificate)
    assert (wire.get().status_code, newer.get().status_code) == (403, 200)
    assert wire.upload("results/a.csv", b"a").status_code == 403


def test_a_signed_certificate_needs_no_authority_registered(stub, signed):
    stub.register(signed[0])
    assert Wire(stub, signed).get().status_code == 200


def test_a_registered_authority_lends_nothing_to_what_it_signed(stub, signed, tmp_path):
    stub.register(tmp_path / "ca.pem")
    assert Wire(stub, signed).get().status_code == 403


def test_a_connector_sees_and_reports_on_its_own_requests_only(stub, wire):
    own, other = stub.request("a"), stub.request("b", connector="other")
    assert wire.ids("") == [own]
    assert wire.get("", f"ConnectorRequests({other})").status_code == 404
    wire.report(other, "Success")
    assert stub.get(other).status == "Queued"
    assert "another connector" in stub.statuses(other)[0].reason

    stub.register(wire.certificate, "other")
    assert wire.ids("") == [own, other]


def test_a_key_is_not_taken_for_a_certificate(stub, tmp_path):
    _, key = issue_client_certificate(tmp_path, "client", "connector")
    with pytest.raises(Invalid, match="connector cert export"):
        stub.register(key)


def test_a_restart_keeps_the_ports_the_authority_and_the_data(stub, wire):
    url = stub.service_url
    assert wire.ids() == []
    stub.stop()
    queued = stub.request("a")
    with pytest.raises(requests.ConnectionError):
        wire.get()
    stub.start()
    assert (stub.service_url, wire.ids()) == (url, [queued])
    assert wire.session.get(url.replace("127.0.0.1", "localhost")).status_code == 200


def test_a_second_stub_on_the_folder_is_refused(stub):
    second = Stub(stub.data)
    with pytest.raises(StubError, match=f"process {stub.address.pid}"):
        second.start()
    second.close()
    assert (stub.data / "stub.json").exists()


def test_a_poll_under_a_name_that_the_certificate_lacks_is_refused_and_shown(world, admin):
    refusal = world.wire.get("$filter=ConnectorName eq 'o''neil' and Status eq 'Queued'")
    assert refusal.status_code == 403
    assert "registered for connector, not for o'neil" in refusal.json()["error"]["message"]
    assert "Refused" in admin.page("/connectors").text
    world.wire.get()
    assert "Refused" not in admin.page("/connectors").text
