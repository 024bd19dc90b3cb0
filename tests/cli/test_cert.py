"""`connector cert`, followed step by step as its messages say."""

import re
import subprocess

from cryptography import x509

from tests.support.web import issue


def subject(chain):
    return x509.load_pem_x509_certificate(chain.encode()).subject.rfc4514_string()


def test_export_offers_the_new_certificate_during_a_renewal(desk, run):
    issue("old").save(desk.folder, "client")
    printed = run("cert", "request", "--subject", "CN=new", "--self-signed")
    assert f"connector cert export --config {desk.folder}" in printed
    assert subject(run("cert", "export", "--current")) == "CN=old"
    moves = re.findall(r"(?m)^ +(mv .*)", printed)
    assert len(moves) == 2
    for move in ["true", *moves]:
        subprocess.run(move, shell=True, check=True)
        assert subject(run("cert", "export")) == "CN=new"


def test_a_signing_request_is_named_as_one_with_a_way_on(desk, run):
    assert "can't be registered" in run("cert", "request", "--subject", "CN=plant")
    for command in (["cert", "export"], ["cert", "show"], ["check"]):
        assert re.search("is a signing request.*--self-signed", run(*command, fails=True))
    (desk.folder / "client.csr").unlink()
    (desk.folder / "client.key").unlink()
    run("cert", "request", "--subject", "CN=plant", "--self-signed")
    assert subject(run("cert", "export")) == "CN=plant"


def test_the_request_of_the_last_renewal_is_not_in_the_way_of_the_next(desk, run):
    issue("old").save(desk.folder, "client")
    run("cert", "request", "--subject", "CN=second")
    waiting = (desk.folder / "client.csr.new").read_bytes()
    assert "from an earlier request" in run("cert", "request", "--subject", "CN=third", fails=True)
    assert (desk.folder / "client.csr.new").read_bytes() == waiting
    (desk.folder / "client.key.new").replace(desk.folder / "client.key")
    run("cert", "request", "--subject", "CN=third")
    assert (desk.folder / "client.csr.new").read_bytes() != waiting
