"""`connector reload` lets no change through that it can see is wrong."""

import os
import re
import subprocess

from tests.support.servers import Missing, eventually, free_port

PLUG_IN = """
from connector.sources.base import Source, SourceError
from connector.support.keys import Key

class Shelf(Source):
    source_keys = (Key("state", str, "How it behaves."),)
    query_keys = (Key("item", str, "What to fetch."),)

    def test(self):
        if self.settings.options["state"] == "down":
            raise ConnectionRefusedError("the shelf is shut")

    def check(self, extraction):
        if extraction.plan["item"] != "jam":
            raise SourceError("the shelf has no such item.")

    def read(self, extraction):
        raise NotImplementedError
"""


def lines(printed, word):
    return dict(re.findall(rf"(?m)^{word} +(.*?): (.*)", printed))


def start(site):
    site.start()
    eventually(site.live)


def test_a_mistyped_column_changes_nothing_on_any_engine(site, postgresql, mariadb):
    assert "isn't running" in site.cli("reload", expect=1)
    site.source("pg", **postgresql.keys())
    site.source("my", **mariadb.keys())
    for source in ("db", "pg", "my"):
        site.query(source, "SELECT kwh FROM (SELECT 1 AS kwh) AS m", source)
    start(site)
    for source in ("db", "pg", "my"):
        site.query(source, "SELECT kwhh FROM (SELECT 2 AS kwh) AS m", source)
    site.query("added", "SELECT 3 AS n")
    failed = lines(site.cli("reload", expect=1), "FAIL")
    assert failed.keys() == {"query db", "query pg", "query my"}
    assert all("kwhh" in cause for cause in failed.values())
    assert site.result("pg") == b"kwh\n1\n" and "no query named" in site.failure("added")

    for source in ("db", "pg", "my"):
        site.query(source, "SELECT kwh FROM (SELECT 2 AS kwh) AS m", source)
    site.cli("reload")
    assert (site.result("pg"), site.result("added")) == (b"kwh\n2\n", b"n\n3\n")


def test_a_wrong_password_or_path_blocks_and_a_source_that_is_down_does_not(site, stub, postgresql):
    site.source("pg", **postgresql.keys())
    site.source("drop", type="files", folder="queries")
    site.source("unmounted", type="sql", url="sqlite:///mount/plant.db")
    site.query("waiting", "SELECT 1", "unmounted")
    stub.request("waiting")
    start(site)
    site.source("pg", password="mistyped")
    site.source("db", url="sqlite:///dta.db")
    site.source("drop", folder="querys")
    assert lines(site.cli("reload", expect=1), "FAIL").keys() == {"source pg", "source db", "source drop"}

    eventually(lambda: "plant.db" in site.problems())
    site.source("pg", url=f"postgresql://127.0.0.1:{free_port()}/plant")
    site.source("db", url="sqlite:///data.db")
    site.source("drop", folder="queries")
    site.source("unmounted", wait="8h")
    assert lines(site.cli("reload"), "note").keys() == {"source pg", "source unmounted"}


def test_only_a_new_error_blocks_and_removals_are_named(site):
    site.query("broken", "SELECT 1", timeot="1s")
    site.job("needs-broken", query="broken", schedule="every 1d")
    other = site.source("other", type="sql", url="sqlite:///data.db")
    query = site.query("old", "SELECT 1", "other")
    start(site)
    other.unlink()
    assert "no source named" in lines(site.cli("reload", expect=78), "FAIL")["query old"]

    query.unlink()
    query.with_suffix(".sql").unlink()
    site.settings(max_concurrent_jobs=2)
    notes = lines(site.cli("reload"), "note")
    assert notes.keys() == {"query broken", "job needs-broken", "query old", "connector.properties"}
    assert "needs a restart" in notes["connector.properties"] and "removed" in notes["query old"]

    site.query("broken", "SELECT nothing FROM t", timeot=None)
    assert lines(site.cli("reload", expect=1), "FAIL").keys() == {"query broken"}


def test_the_agent_has_the_last_word_since_its_environment_is_its_own(site):
    start(site)
    site.source("other", type="sql", url="${env:OTHER}")
    assert "systemctl reload" in site.cli("reload", expect=78)
    site.env["OTHER"] = "sqlite:///data.db"
    assert "variable OTHER is not set" in site.cli("reload", expect=78)
    assert not site.live()["item_problems"]


def test_credentials_that_are_mounted_only_for_the_agent_are_found(site):
    """As systemd mounts them in a unit with a sandbox."""
    if os.geteuid() != 0:
        raise Missing("this needs root")
    (run := site.folder / "run").mkdir()
    site.env["CREDENTIALS_DIRECTORY"] = str(run / "unit")
    script = (
        'mount -t tmpfs none "$0" && mkdir "$0/unit" && echo sqlite:///data.db > "$0/unit/url" && exec "$@"'
    )
    site.source("db", url="${credential:url}")
    command = ["unshare", "-m", "sh", "-c", script, run, *site.command("run")]
    with subprocess.Popen(command, env=os.environ | site.env) as agent:
        try:
            eventually(site.live)
            site.env["MAINPID"] = str(agent.pid)
            site.query("added", "SELECT id FROM t")
            assert "query added" in lines(site.cli("reload"), "ok")
        finally:
            agent.kill()


def test_a_plug_in_checks_its_queries_and_an_api_is_left_alone(site, web):
    (site.folder / "shelf.py").write_text(PLUG_IN)
    (record := site.folder / "shelf-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: shelf\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[connector.sources]\nshelf = shelf:Shelf\n")
    site.env["PYTHONPATH"] = str(site.folder)
    api = web(lambda call: call.reply(403))
    site.source("shelf", type="shelf")
    site.source("api", type="rest", url=api.url)
    start(site)
    site.query("jam", source="shelf", item="jma")
    site.query("items", source="api", path="/items")
    assert lines(site.cli("reload", expect=1), "FAIL") == {"query jam": "the shelf has no such item."}
    site.source("shelf", state="down")
    assert "the shelf is shut" in lines(site.cli("reload"), "note")["source shelf"]
    assert not api.calls
