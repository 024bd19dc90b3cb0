"""`connector check`, and the other commands that an operator starts with."""

import os
import re
import subprocess
import sys
from email.utils import formatdate

import pytest
from cryptography import x509

from tests.support.servers import Configured
from tests.support.site import COUNT_TO, ENDLESS
from tests.support.web import issue

NGINX = """daemon off; master_process off; pid {folder}/pid; error_log stderr; events {}
http {
    access_log off; client_max_body_size 1m; lingering_close off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {
        listen 127.0.0.1:{port} ssl;
        ssl_certificate server.pem; ssl_certificate_key server.key;
        ssl_client_certificate ca.pem; ssl_verify_client on;
        if ($ssl_client_s_dn = "CN=unregistered") { return 403; }
        location /odata { return 200 '{"value": []}'; }
        location /files { return 201; }
    }
}"""
AUTHORITY = issue("platform authority", authority=True)
CLIENTS = {
    "expired": issue("expired", AUTHORITY, days=-1),
    "foreign": issue("foreign", issue("another authority", authority=True)),
    "unregistered": issue("unregistered", AUTHORITY),
}


@pytest.fixture(scope="module")
def nginx():
    server = issue("nginx", AUTHORITY)
    files = {"server.pem": server.pem, "server.key": server.key_pem(), "ca.pem": AUTHORITY.pem}
    with Configured(["nginx", "-e", "stderr", "-c"], NGINX, files) as running:
        yield running


def use(site, client, nginx=None):
    certificate, key = client.save(site.folder, "tried")
    site.platform(client_certificate=certificate, client_key=key)
    if nginx:
        url = f"https://127.0.0.1:{nginx.port}"
        site.platform(
            service_url=f"{url}/odata",
            file_handler_url=f"{url}/files",
            ca_certificate=nginx.folder / "ca.pem",
        )


def failures(printed):
    return dict(re.findall(r"(?m)^FAIL  (.*?): (.*)", printed))


def test_a_good_site_passes_every_step_and_nothing_changes(site, stub, postgresql, mariadb):
    for name, server in (("pg", postgresql), ("my", mariadb)):
        site.source(name, **server.keys())
        site.query(name, "SELECT :d AS d WHERE 'a' IN (:t)", name, param__d="date", param__t="list of text")
    site.query("endless", ENDLESS)
    site.job("nightly", query="echo", schedule="30 2 * * *", param__n='=Day(["Due Date"])')
    steps = re.findall(r"(?m)^ok    (.*?):", site.cli("check"))
    assert set(steps) >= {
        "files",
        "state folder",
        "certificate",
        "name lookup",
        "TLS",
        "certificate accepted",
    }
    assert set(steps) >= {
        "request object",
        "fields",
        "clock",
        "file handler",
        "source pg",
        "query my",
        "job nightly",
    }
    assert not stub.files() and not site.state.exists()


def test_every_problem_is_listed_with_its_fix(site, stub, postgresql, mariadb):
    for name, server in (("pg", postgresql), ("my", mariadb)):
        site.source(name, **server.keys())
        site.query(name, "SELECT * FROM no_such_table", name)
    site.query("lite", "SELECT * FROM no_such_table")
    site.source("locked", **postgresql.keys() | {"password": "wrong-secret"})
    site.platform(field__parameters="Arguments")
    found = failures(site.cli("check", expect=1))
    assert found.keys() == {"fields", "query pg", "query my", "query lite", "source locked"}
    assert all("no_such_table" in found[f"query {name}"] for name in ("pg", "my", "lite"))
    stub.request("echo")
    assert "No row has Arguments (field.parameters)" in site.cli("check", expect=1)
    site.platform(remote_query_execution_object_name="Nothing")
    assert "remote_query_execution_object_name" in failures(site.cli("check", expect=1))["request object"]
    site.platform(remote_query_execution_enabled="no")
    site.query("typo", "SELECT 1", timeot="1s")
    polls, printed = stub.polls, site.cli("check", "--offline", expect=78)
    assert (
        failures(printed).keys() == {"query typo"} and "polling: It is off" in printed and stub.polls == polls
    )


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("peer", ["stub", "nginx"])
def test_a_refused_certificate_is_named_as_the_cause(site, request, peer, client):
    use(site, CLIENTS[client], request.getfixturevalue("nginx") if peer == "nginx" else None)
    found = failures(site.cli("check", expect=1))
    assert "connector cert export" in found["certificate accepted"]
    assert ("expired on" in found.get("certificate", "")) == (client == "expired")


def test_a_missing_certificate_and_a_good_one_against_nginx(site, nginx):
    use(site, issue("registered", AUTHORITY), nginx)
    site.cli("check")
    (site.folder / "tried.pem").unlink()
    assert "connector cert request" in failures(site.cli("check", expect=78))["certificate"]


def test_nginx_refusing_a_large_file_part_way_is_a_refusal(site, nginx):
    use(site, issue("registered", AUTHORITY), nginx)
    site.query(
        "wide", COUNT_TO.replace("SELECT i FROM", "SELECT hex(zeroblob(500)) FROM"), param__n="integer"
    )
    site.job("wide", query="wide", schedule="0 0 29 2 *", param__n=50_000)
    site.cli("trigger", "wide")
    assert "HTTP 413" in site.cli("run", "--once")
    assert site.history()[0]["outcome"] == "failed"


def test_clock_skew(site, web):
    def answer(call):
        call.date_time_string = lambda: formatdate(0, usegmt=True)
        return {"value": []}

    server = web(answer, tls=True)
    site.platform(service_url=server.url, file_handler_url=server.url, ca_certificate=server.ca_file)
    assert "so jobs run early" in failures(site.cli("check", expect=1))["clock"]


def test_init_gives_a_folder_that_checks_out_and_never_overwrites(desk, tmp_path):
    desk.folder = tmp_path / "new"
    desk.cli("init")
    assert desk.folder.stat().st_mode & 0o777 == 0o700
    for example in desk.folder.glob("*/*.example"):
        example.rename(example.with_suffix(""))
    assert "not a distinguished name" in desk.cli("cert", "request", "--subject", "plant", expect=1)
    desk.cli("cert", "request", "--subject", "CN=plant", "--self-signed")
    assert "Sources: 3, queries: 3, jobs: 1" in desk.cli("check", "--offline")
    (desk.folder / "connector.properties").write_text("# mine")
    assert "Kept" in desk.cli("init") and (desk.folder / "connector.properties").read_text() == "# mine"
    desk.cli("cert", "request", "--subject", "CN=next")
    assert x509.load_pem_x509_csr((desk.folder / "client.csr.new").read_bytes()).is_signature_valid
    assert "from an earlier request" in desk.cli("cert", "request", "--subject", "CN=next", expect=1)


def test_version_and_completion():
    def run(*arguments, **env):
        return subprocess.check_output(
            [sys.executable, "-m", "connector", *arguments], env=os.environ | env, text=True
        )

    assert re.fullmatch(r"connector-agent, version [\d.]+\n", run("--version"))
    assert "_CONNECTOR_COMPLETE" in run("completion", "bash")
    assert (
        run(_CONNECTOR_COMPLETE="bash_complete", COMP_WORDS="connector hi", COMP_CWORD="1")
        == "plain,history\n"
    )
