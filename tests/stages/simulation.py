"""A platform and workers that a test can step, around the real journal and stages."""

import json
from dataclasses import dataclass, field
from datetime import datetime

from connector.model.failures import Failure, Trouble
from connector.model.times import Clock, Instant
from connector.net.failures import HttpFailure
from connector.remote.destinations import Refused
from connector.remote.pages import parse_page
from connector.worker.execute import Executor
from tests.support.site import parse_csv


class ManualClock(Clock):
    def __init__(self, seconds):
        self.seconds = seconds

    def now(self):
        return self.seconds

    monotonic = now

    def sleep(self, seconds):
        self.seconds += seconds


class Killed(BaseException):
    """The agent dies here."""


@dataclass
class Revision:
    """`number` is the query's parameter, so a run and its result show which revision they belong to."""

    id: int
    number: int
    query: str
    due: float
    status: str = "Queued"
    replaced_at: float = float("inf")
    reported: list = field(default_factory=list)

    @property
    def time(self):
        return str(Instant.at(self.due))


class Platform:
    def __init__(self, settings):
        self.settings, self.rows, self.revisions = settings, {}, []
        self.files, self.lagging, self.mishaps = {}, [], []
        self._rows_seen = set()
        self.page_size, self.imports_between_pages = 2, 0

    def queue(self, request_id, query, due):
        number = len(self.revisions)
        self.rows[request_id] = Revision(request_id, number, query, round(due) + number / 1024)
        self.revisions.append(self.rows[request_id])

    def scan(self, with_accepted, token):
        wanted, offset = {"Queued", "Cancelling", "Accepted" if with_accepted else ""}, 0
        while True:
            listed = sorted(
                (row for row in self.rows.values() if row.status in wanted), key=lambda row: row.due
            )
            page = [
                {"Id": row.id, "ConnectorName": "connector", "QueryName": row.query, "Status": row.status}
                | {"ExecutionDateTime": row.time, "Parameters": f"n={row.number}"}
                for row in listed[offset : offset + self.page_size]
            ]
            offset += self.page_size
            link = "next" if offset < len(listed) else None
            yield parse_page(json.dumps({"value": page, "@nextLink": link}).encode(), self.settings)
            if not link:
                return
            self.import_statuses(self.imports_between_pages)

    def send(self, handler, file):
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap == "refusal":
            raise Refused("too large")
        if mishap != "outage":
            self._store(handler, file.name, file.content.inline)
        if mishap:
            raise Killed if mishap == "kill before the reply" else HttpFailure(mishap)

    def _store(self, handler, name, body):
        if name in self.files:
            assert self.files[name] == (handler, body), "a retry changed its bytes"
            return
        self.files[name] = (handler, body)
        for request_id, _, time, status, message, at, result, _ in (
            parse_csv(body)[1:] if handler == "status" else []
        ):
            (revision,) = [
                known for known in self.revisions if (str(known.id), known.time) == (request_id, time)
            ]
            assert datetime.fromisoformat(at).timestamp() <= revision.replaced_at, "an old revision spoke"
            assert (revision.number, status, at) not in self._rows_seen, "a status came in two files"
            self._rows_seen.add((revision.number, status, at))
            if status == "Success":
                assert revision.reported[0][0] == "Accepted", "Accepted was lost"
                assert self.files.get(result) == ("results", f"n\n{revision.number}\n".encode()), (
                    "Success came first"
                )
            revision.reported.append((status, message))
            self.lagging.append((revision, status))

    def import_statuses(self, count):
        for revision, status in self.lagging[:count]:
            if revision.status == "Queued" or (
                revision.status in ("Accepted", "Cancelling") and status != "Accepted"
            ):
                revision.status = status
        del self.lagging[:count]

    def results(self):
        return [int(body.split()[1]) for handler, body in self.files.values() if handler == "results"]


class Workers:
    def __init__(self, spool, on_start):
        self._spool = spool
        self.running, self._ended, self._on_start = {}, [], on_start

    def start(self, task):
        self._on_start(task)
        self.running[task.key] = task

    def end(self, index, fault=None):
        task = self.running.pop(list(self.running)[index % len(self.running)])
        executor = Executor(self._spool)
        self._ended.append((task.key, Failure(fault, "it went wrong.") if fault else executor.run(task)))
        executor.close()

    def stop(self, run):
        if run in self.running:
            self.end(list(self.running).index(run), Trouble.PASSING)

    def collect(self):
        ended, self._ended = self._ended, []
        return ended
