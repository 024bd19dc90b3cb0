"""A PostgreSQL endpoint on CLOUD."""

import os

import pytest

from tests.stub.commands import run
from tests.support.servers import Missing, Postgresql, eventually, program

SCENARIO = """
[[endpoints]]
name = "pg"
type = "Database"
[endpoints.connection]
protocol = "postgresql"
host = "127.0.0.1"
port = {port}
database = "postgres"
username = "reader"
password = "{password}"

[[api_endpoints]]
name = "add"
kind = "import"
endpoint = "/pg"
statement = "INSERT INTO trades VALUES (:id, :at, :price, :note, '5% a:b'::text);"
parameters = {{ id = "integer", at = "timestamp", price = "decimal", note = "optional text" }}

[[tasks]]
name = "copy"
endpoint = "/pg"
statement = "SELECT * FROM trades ORDER BY id"

[[tasks]]
name = "sleep"
endpoint = "/pg"
statement = "SELECT pg_sleep(600)"
"""
HANG_UP_AT_COMMIT = """
CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT ON trades INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION hang_up();
"""


@pytest.fixture
def server():
    try:
        program("initdb", "postgresql")
    except Missing as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
    with Postgresql() as server:
        yield server


def test_import_read_and_cancel(world, server):
    server.execute(
        "CREATE TABLE trades (id int PRIMARY KEY, at timestamptz, price numeric, note text, tag text)"
    )
    world.stub.apply(SCENARIO.format(port=server.port, password=server.password))
    assert "trades" in run(world.stub.data, "endpoint", "picklist", "/pg").stdout

    row = {"id": 1, "at": "2025-03-04T12:00:00+01:00", "price": "0.12345678901234567891"}
    world.call("POST", "/api/data/add", json={"rows": [row]})
    refused = world.call("POST", "/api/data/add", status=502, json={"rows": [row | {"id": 2}, row]})
    assert "Iteration 2 failed" in refused.text
    output = world.call("GET", f"/api/runs/{world.run('copy').id}/output/1").text
    assert output == "id,at,price,note,tag\n1,2025-03-04 11:00:00+00,0.12345678901234567891,,5% a:b\n"

    server.execute(HANG_UP_AT_COMMIT)
    lost = world.call("POST", "/api/data/add", status=502, json={"rows": [row | {"id": 3}]})
    assert "Check whether the batch arrived" in lost.text

    def sleepers():
        return int(server.psql("-c", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))

    sleeping = world.stub.run_task("sleep")
    eventually(sleepers)
    world.call("POST", f"/api/runs/{sleeping}/cancel")
    eventually(lambda: not sleepers())
