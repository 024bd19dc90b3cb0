"""The customer's side of the demo: a sample database, a config folder, and the agent's process."""

import math
import random
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path

from platform_stub.errors import StubError
from platform_stub.testing import Stub

METERS = {"M-101": "North", "M-102": "North", "M-201": "Harbour", "M-202": "Harbour", "M-301": "Quarry"}
PORTFOLIOS = ("Hydro", "Solar", "Wind")
CONTRACTS = {"Baseload month": 78.0, "Baseload quarter": 81.5, "Day-ahead": 74.0, "Peak month": 92.0}
DAYS = 30


def write_site(folder: Path, stub: Stub, today: date) -> None:
    """A config folder for an agent that works for this stub. What an earlier demo wrote is replaced."""
    if (folder / "client.pem").exists():
        with suppress(StubError):
            stub.unregister(folder / "client.pem")
    # The stub's port differs from run to run, and an agent's state belongs to one service URL.
    shutil.rmtree(folder / "state", ignore_errors=True)
    shutil.copytree(
        Path(__file__).parent / "config", folder, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    shutil.copyfile(stub.ca_file, folder / "ca.pem")
    stub.issue_certificate(folder)
    (folder / "platform-odata-credentials.properties").write_text(
        f"service_url = {stub.service_url}\n"
        f"file_handler_url = {stub.file_handler_url}\n"
        "remote_query_execution_enabled = true\n"
        "poll_interval = 1s\n"
        "client_certificate = client.pem\n"
        "client_key = client.key\n"
        "ca_certificate = ca.pem\n"
    )
    _write_database(folder / "plant.db", today)


@contextmanager
def running_agent(folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "connector", "run", "--config", str(folder)]
    with (folder / "agent.log").open("wb") as log:
        agent = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield agent
    finally:
        agent.terminate()
        try:
            agent.wait(timeout=15)
        except subprocess.TimeoutExpired:
            agent.kill()
            agent.wait()


def _write_database(path: Path, today: date) -> None:
    noise = random.Random(1)
    days = [today - timedelta(days=back) for back in range(DAYS, -1, -1)]
    readings = [
        (
            meter,
            f"{day} {hour:02}:00:00",
            round(size * (12 - 5 * math.cos(hour / 24 * math.tau)) + noise.random(), 2),
        )
        for size, meter in enumerate(METERS, 2)
        for day in days
        for hour in range(24)
    ]
    positions = [
        (
            portfolio,
            str(day),
            contract,
            noise.randrange(-200, 900, 25),
            round(price * noise.uniform(0.9, 1.1), 2),
        )
        for portfolio in PORTFOLIOS
        for day in days
        for contract, price in CONTRACTS.items()
    ]
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE meters (meter TEXT PRIMARY KEY, site TEXT);"
            "CREATE TABLE readings (meter TEXT REFERENCES meters, taken_at TEXT, kwh REAL);"
            "CREATE TABLE positions (portfolio TEXT, day TEXT, contract TEXT, mwh INTEGER, price REAL);"
        )
        database.executemany("INSERT INTO meters VALUES (?, ?)", METERS.items())
        database.executemany("INSERT INTO readings VALUES (?, ?, ?)", readings)
        database.executemany("INSERT INTO positions VALUES (?, ?, ?, ?, ?)", positions)
