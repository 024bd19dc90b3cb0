"""Databases, through real commands and agents."""

from tests.support.servers import eventually


def test_a_time_out_stops_a_mariadb_query(site, mariadb):
    site.source("my", **mariadb.keys())
    site.query("sleep", "SELECT SLEEP(60) AS dozing", "my", timeout="1s")
    site.start()
    assert "timed out" in site.failure("sleep")
    eventually(lambda: not mariadb.running("dozing"), 3)


def test_a_missing_driver_is_named(desk):
    desk.source("db", url="mysql+cymysql://127.0.0.1:1/plant")
    assert "pip install cymysql" in desk.cli("query", "echo", "n=1", expect=1)
    (desk.folder / "sitecustomize.py").write_text("import sys; sys.modules['psycopg'] = None")
    desk.env["PYTHONPATH"] = str(desk.folder)
    desk.source("db", url="postgresql://127.0.0.1:1/plant")
    assert 'pip install ".[postgresql]"' in desk.cli("query", "echo", "n=1", expect=78)
