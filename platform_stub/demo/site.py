"""The customer's side of the demo: a sample database, a config folder, and the agent's process."""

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

DAYS = 30


def write_site(folder: Path, stub: Stub, today: date) -> None:
    """A config folder for an agent that works for this stub. Edits to its queries and sources are kept."""
    if (folder / "client.pem").exists():
        with suppress(StubError):
            stub.unregister(folder / "client.pem")
    # The stub's port differs from run to run, and an agent's state belongs to one service URL.
    shutil.rmtree(folder / "state", ignore_errors=True)
    if not folder.exists():
        shutil.copytree(Path(__file__).parent / "config", folder, copy_function=shutil.copyfile)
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
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TEMP TABLE days (day TEXT)")
        for back in range(DAYS, -1, -1):
            database.execute("INSERT INTO days VALUES (?)", [str(today - timedelta(days=back))])
        database.executescript(Path(__file__).with_name("plant.sql").read_text())
