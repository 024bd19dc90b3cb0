"""A stub with users, endpoints and data, for the tests of everything that builds on requests."""

import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import requests

from platform_stub.demo.site import running_agent, write_site
from platform_stub.testing import Stub
from tests.stub.wire import Wire

# In the past, because a real agent waits for a request's time by its own clock.
START = datetime(2025, 3, 4, 12, tzinfo=UTC)

SCENARIO = """
users = [{ name = "ann" }, { name = "bob" }, { name = "eve" }]
groups = [{ name = "risk", members = ["bob"] }]

[[endpoints]]
name = "local"
type = "Database"
connection = { url = "sqlite:///local.db" }

[[endpoints]]
folder = "/sites/north"
name = "plant"
type = "Database"
workstation = "connector"
connection = { source = "plant" }

[[api_endpoints]]
name = "price"
kind = "function"
endpoint = "/local"
statement = "SELECT price FROM prices WHERE item = :item AND :day IS NOT NULL"
parameters = { item = "text", day = "date" }
access = ["ann", "risk"]

[[api_endpoints]]
name = "load"
kind = "import"
endpoint = "/local"
statement = "WITH new AS (SELECT :item, :price) INSERT INTO prices SELECT * FROM new"
parameters = { item = "text", price = "decimal" }
access = ["ann"]

[[api_endpoints]]
name = "positions"
kind = "snapshot"
endpoint = "/sites/north/plant"
query = "positions"
parameters = { portfolio = "text", day = "date" }
access = ["ann", "risk"]

[[tasks]]
name = "nightly"
api_endpoint = "positions"
login = "ann"
error_email = "ops@example.com"
iterations = [
  { portfolio = "Wind", day = '=AddDays(["Due Date"], -1)' },
  { portfolio = "Hydro", day = '=AddDays(["Due Date"], -1)' },
]
"""


class World:
    def __init__(self, folder, clock, **options):
        self._exits = ExitStack()
        self.folder, self.clock = folder, clock
        self.stub = self._exits.enter_context(closing(Stub(folder / "stub", True, clock, **options))).start()
        self.platform = self.stub.platform
        self.sql("CREATE TABLE prices (item TEXT PRIMARY KEY, price NUMERIC CHECK (price > 0))")
        self.sql("INSERT INTO prices VALUES ('gas', 10)")
        self.stub.apply(SCENARIO)
        self.wire = Wire(self.stub, self.stub.issue_certificate(folder))
        self._exits.callback(self.wire.session.close)
        self._session = self._exits.enter_context(requests.Session())
        self._session.trust_env = False

    def close(self):
        self._exits.close()

    def start_agent(self):
        site = self.folder / "site"
        write_site(site, self.stub, self.clock().date())
        return self._exits.enter_context(running_agent(site))

    def sql(self, statement):
        with closing(sqlite3.connect(self.stub.data / "local.db")) as database, database:
            return database.execute(statement).fetchall()

    def call(self, method, path, user="admin", status=None, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.stub.token(user)}", **(headers or {})}
        reply = self._session.request(
            method, self.stub.address.console_url + path, headers=headers, **options
        )
        assert reply.status_code == status if status else reply.ok, reply.text
        return reply

    def data(self, name, user="ann", status=None, **values):
        return self.call("GET", f"/api/data/{name}", user, status, params=values).text

    def task(self, name, user="admin", status=None, **keys):
        return self.call("POST", "/api/tasks", user, status, json={"name": name, **keys}).json()

    def run(self, name, **options):
        return self.stub.wait_for_run(self.stub.run_task(name, **options), timeout=15)

    def runs(self, name):
        """Oldest first."""
        return self.platform.runs.recent(task=self.platform.tasks.get(name), limit=1000)[::-1]

    def requests_of(self, run_id):
        runs = self.platform.runs
        return [iteration.request_id for iteration in runs.iterations(runs.get(run_id))]

    def fill_snapshot(self, *contents):
        """Runs `nightly`, answering for the connector. None fails that iteration."""
        run = self.stub.run_task("nightly")
        for request, content in zip(self.requests_of(run), contents, strict=True):
            if content is None:
                self.wire.report(request, "Rejected", "Failed: no such table")
            else:
                self.wire.succeed(request, content)
        return self.stub.wait_for_run(run)
