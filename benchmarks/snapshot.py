"""Does a large snapshot take flat memory, and do connectors' polls go on meanwhile?

Run `python -m benchmarks.snapshot` in the checkout, on Linux. Each line is a fresh stub process.
"""

import json
import re
import sqlite3
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from platform_stub.cli.client import Client, connect
from platform_stub.connectors.authority import issue_client_certificate
from tests.stub.commands import serving
from tests.stub.wire import Wire

PARTS = 4
SIZES = (100_000, 1_000_000)
ROWS = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
SELECT n AS id, 'M-' || (n % 5000) AS meter, datetime(1700000000 + n * 60, 'unixepoch') AS taken_at,
       n % 9973 / 8.0 AS kwh, hex(randomblob(24)) AS reference
FROM numbers
"""
WORKSTATIONS = {
    "connector": ('connection = { source = "plant" }', 'query = "readings"'),
    "CLOUD": ('connection = { url = "sqlite:///plant.db" }', 'statement = "SELECT * FROM readings"'),
}


def scenario(workstation: str) -> str:
    connection, action = WORKSTATIONS[workstation]
    return f"""
        [[endpoints]]
        name = "plant"
        type = "Database"
        workstation = "{workstation}"
        {connection}
        [[api_endpoints]]
        name = "readings"
        kind = "snapshot"
        endpoint = "/plant"
        {action}
        parameters = {{ part = "integer" }}
        [[tasks]]
        name = "fill"
        api_endpoint = "readings"
        iterations = [{", ".join(f"{{ part = {part} }}" for part in range(PARTS))}]
    """


def write_part(database: Path, count: int) -> bytes:
    """One iteration's rows, as a table for CLOUD and as the file that a connector would send."""
    with closing(sqlite3.connect(database)) as connection:
        connection.execute(f"CREATE TABLE readings AS {ROWS.format(count=count)}")
        lines = (",".join(map(str, row)) for row in connection.execute("SELECT * FROM readings"))
        return "\n".join(["id,meter,taken_at,kwh,reference", *lines, ""]).encode()


@contextmanager
def polling(wire: Wire) -> Iterator[list[float]]:
    """Polls 50 times a second, and collects how many milliseconds each took."""
    times: list[float] = []
    done = threading.Event()

    def poll() -> None:
        while not done.wait(0.02):
            started = time.perf_counter()
            wire.get().raise_for_status()
            times.append((time.perf_counter() - started) * 1000)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield times
    finally:
        done.set()
        thread.join()


def fill_and_serve(client: Client, wire: Wire, part: bytes, rows: int) -> None:
    run = client.call("POST", "/api/tasks/fill/runs")
    for request_id in filter(None, (iteration["request_id"] for iteration in run["iterations"])):
        wire.upload(f"results/{request_id}.csv", part).raise_for_status()
        wire.send([request_id, "connector", "", "Success", "", "", f"{request_id}.csv", rows // PARTS])
    ended = client.outcome(f"/api/runs/{run['id']}")
    assert ended["state"] == "SUCCESS", json.dumps(ended)
    for form, mark, expected in (("csv", b"\n", rows + 1), ("json", b"{", rows)):
        reply = client.send("GET", f"/api/data/readings?$format={form}", stream=True)
        assert sum(piece.count(mark) for piece in reply.iter_content(1 << 18)) == expected


def measure(workstation: str, rows: int) -> tuple[float, list[float], list[float], float]:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder)
        part = write_part(data / "plant.db", rows // PARTS)
        certificate = issue_client_certificate(data, "client", "connector")
        with serving(data) as (process, _, address), connect(data) as client:
            client.call("POST", "/api/certificates", {"certificate": certificate[0].read_text()})
            client.send("POST", "/api/scenario", data=scenario(workstation))
            poller, sender = (Wire(SimpleNamespace(**address), certificate) for _ in range(2))
            poller.get()
            with polling(poller) as idle:
                time.sleep(1)
            # Starts the peak afresh, or the hashing of the admin's first password would set it.
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")
            started = time.perf_counter()
            with polling(poller) as busy:
                fill_and_serve(client, sender, part, rows)
            seconds = time.perf_counter() - started
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024, idle, busy, seconds


def main() -> None:
    print("| Workstation | Rows | Time | Peak memory | Idle poll | Median poll | Slowest poll |")
    print("|---|---|---|---|---|---|---|")
    for workstation in WORKSTATIONS:
        smallest = None
        for rows in SIZES:
            peak, idle, busy, seconds = measure(workstation, rows)
            smallest = smallest or peak
            usual, median = statistics.median(idle), statistics.median(busy)
            print(
                f"| {workstation} | {rows:,} | {seconds:.1f} s | {peak:.0f} MiB ({peak / smallest:.2f}×) "
                f"| {usual:.1f} ms | {median:.1f} ms ({median / usual:.1f}×) | {max(busy):.0f} ms |"
            )


if __name__ == "__main__":
    main()
