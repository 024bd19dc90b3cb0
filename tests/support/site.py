"""A customer's site: a config folder, and real agent processes that use it."""

import csv
import io
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing, suppress
from pathlib import Path

from connector.daemon.control import ask_agent
from tests.support.commands import run_forked
from tests.support.servers import Missing, eventually

PLATFORM = "platform-odata-credentials"
# Never ends, and never takes any memory.
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT :n) SELECT i FROM n"


def parse_csv(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


def children(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, path.read_text().split())
    return found


class SmallDisk:
    """A file system of its own at `folder`."""

    def __init__(self, folder, megabytes):
        self._folder, self._size = folder, megabytes * 2**20
        folder.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", f"size={self._size}", "small", folder]
        if subprocess.run(command, capture_output=True).returncode:
            raise Missing("mounting a small disk needs root")

    def leave_free(self, size):
        """As if another program took the rest. With None, it gives it back."""
        total = self._size if size is None else shutil.disk_usage(self._folder).used + size
        subprocess.run(["mount", "-o", f"remount,size={total}", self._folder], check=True)

    def close(self):
        subprocess.run(["umount", "--lazy", self._folder], check=True)


class Site:
    """Starts with an SQLite source `db`, and a query `echo` that returns its parameter `n`."""

    def __init__(self, folder, stub=None):
        self.folder, self.stub = Path(folder), stub
        self.state, self.env = self.folder / "state", {}
        self.agent, self._keys, self._started = None, {}, []
        self.folder.mkdir(parents=True, exist_ok=True)
        self.settings(state_dir="state")
        self.platform(service_url="https://127.0.0.1:1/odata", file_handler_url="https://127.0.0.1:1/files")
        self.platform(client_certificate="client.pem", client_key="client.key", poll_interval="100ms")
        self.platform(remote_query_execution_enabled="true")
        if stub:
            certificate, key = stub.issue_certificate(self.folder)
            self.platform(service_url=stub.service_url, file_handler_url=stub.file_handler_url)
            self.platform(client_certificate=certificate, client_key=key, ca_certificate=stub.ca_file)
        self.sqlite("CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, at TEXT)")
        self.source("db", type="sql", url="sqlite:///data.db")
        self.query("echo", "SELECT :n AS n", param__n="integer")

    def write(self, name, **keys):
        """Adds keys to a properties file. `__` stands for a dot, and None removes a key."""
        merged = self._keys.setdefault(name, {})
        merged |= {key.replace("__", "."): value for key, value in keys.items()}
        path = self.folder / f"{name}.properties"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{key} = {value}\n" for key, value in merged.items() if value is not None))
        return path

    def platform(self, **keys):
        return self.write(PLATFORM, **keys)

    def settings(self, **keys):
        return self.write("connector", **keys)

    def source(self, name, **keys):
        return self.write(f"sources/{name}", **keys)

    def job(self, name, **keys):
        return self.write(f"jobs/{name}", **keys)

    def query(self, name, sql=None, source="db", **keys):
        path = self.write(f"queries/{name}", source=source, **keys)
        if sql:
            path.with_suffix(".sql").write_text(sql)
        return path

    def sqlite(self, script):
        with closing(sqlite3.connect(self.folder / "data.db")) as database:
            database.executescript(script)

    def run_at_start(self, code):
        """Each of the agent's processes runs this Python before anything of its own."""
        (self.folder / "sitecustomize.py").write_text(textwrap.dedent(code))
        self.env["PYTHONPATH"] = str(self.folder)

    def command(self, *arguments):
        return [sys.executable, "-m", "connector", *map(str, arguments), "--config", str(self.folder)]

    def cli(self, *arguments, expect=0):
        """What the command printed, on both streams."""
        command = self.command(*arguments)
        if self.env or arguments[0] == "run":  # Python reads some variables only as it starts
            done = subprocess.run(command, env=os.environ | self.env, capture_output=True, timeout=90)
            code, output = done.returncode, done.stdout + done.stderr
        else:
            code, output = run_forked(command[3:], seconds=90)
        printed = output.decode()
        assert code == expect and "Traceback" not in printed, f"exit {code}: {printed}"
        return printed

    def status(self):
        done = subprocess.run(
            self.command("status", "--json"), env=os.environ | self.env, capture_output=True
        )
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["healthy"] else 1)
        return report

    def live(self):
        """The running agent's answer to `status`, without the cost of a command."""
        return ask_agent(self.state)

    def is_querying(self, job_id):
        return (self.live() or {"progress": {}})["progress"].get(str(job_id), {}).get("phase") == "querying"

    def problems(self):
        """What the running agent says is wrong, as one text."""
        return " | ".join(
            f"{found['what']}: {found['message']}" for found in (self.live() or {}).get("problems", ())
        )

    def history(self, *job_id):
        return json.loads(self.cli("history", *job_id, "--json"))

    def start(self, *arguments):
        with (self.folder / "agent.log").open("ab") as log:
            command, env = self.command("run", *arguments), os.environ | self.env
            self.agent = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        self._started.append(self.agent)
        return self.agent

    def kill(self):
        self.agent.kill()
        self.agent.wait()

    def stop(self):
        self.agent.send_signal(signal.SIGTERM)
        return self.agent.wait(60)

    def close(self):
        for agent in self._started:
            agent.kill()
            agent.wait()

    @property
    def log(self):
        path = self.folder / "agent.log"
        return path.read_text() if path.exists() else ""

    def logged(self, text, times=1, seconds=30):
        eventually(lambda: self.log.count(text) >= times, seconds)

    def spooled(self):
        return sorted(path.name for path in (self.state / "spool").iterdir())

    def workers(self):
        return children(self.agent.pid)

    def statuses(self, request_id):
        return [row.status for row in self.stub.statuses(request_id)]

    def result(self, query, parameters=""):
        request_id = self.stub.request(query, parameters)
        request = self.stub.wait(request_id)
        assert request.status == "Success", request.message
        return self.stub.result(request_id)

    def failure(self, query, parameters=""):
        request = self.stub.wait(self.stub.request(query, parameters))
        assert request.status == "Rejected", request.message
        return request.message
