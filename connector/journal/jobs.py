"""A job's transitions. Each names the state it expects, and does nothing in any other."""

import json
from collections.abc import Collection, Iterable

from connector.journal.database import STARTED, Database
from connector.journal.statuses import Statuses
from connector.model.errors import one_line
from connector.model.jobs import Job, NewJob, Status, id_order
from connector.model.revisions import Revision

_REPLACED = "A newer revision of the request took its place."


class Jobs:
    def __init__(self, database: Database, statuses: Statuses) -> None:
        self._db, self._statuses = database, statuses

    def revisions(self, ids: Collection[str]) -> dict[str, Revision]:
        rows = self._db.rows(
            """SELECT jobs.id, fingerprint, state, reported_at, resends FROM json_each(?) AS wanted
               CROSS JOIN jobs ON jobs.id = wanted.value WHERE newest AND fingerprint IS NOT NULL""",
            json.dumps(list(ids)),
        )
        return {row[0]: Revision(*row[1:]) for row in rows}

    def admit(self, jobs: Iterable[NewJob]) -> None:
        """Saves each job with its first status, in place of any older revision."""
        with self._db.transaction():
            now = self._db.clock.now()
            for job in jobs:
                if job.fingerprint:
                    self._retire_revision(job)
                waits = job.status is Status.ACCEPTED
                number = self._db.value(
                    """INSERT INTO jobs (id, id_order, fingerprint, query, parameters, execution_time, due,
                                         admitted_at, message, state, outcome, finished_at)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number""",
                    *(job.id, id_order(job.id), job.fingerprint, job.query.lower(), job.parameters),
                    *(job.execution_time, job.due.key, now, one_line(job.message)),
                    *(("waiting", None, None) if waits else ("done", job.status, now)),
                )
                self._statuses.announce(number)
            self._db.ring(self._db.bells.jobs)

    def _retire_revision(self, newer: NewJob) -> None:
        for number, state in self._db.rows(
            """SELECT number, state FROM jobs
               WHERE id = ? AND fingerprint IS NOT NULL AND (newest OR state = 'running')""",
            newer.id,
        ):
            if state == "waiting" or (state == "running" and newer.status is Status.CANCELLED):
                self._close(number, state, "replaced", _REPLACED)
            self._db.rows("UPDATE jobs SET newest = 0 WHERE number = ?", number)
            self._db.rows("DELETE FROM statuses WHERE job = ?", number)

    def first_in_each_query(self) -> list[Job]:
        """Each query's earliest waiting job, in the order they should start.

        It steps through the index from one query's name to the next, so the backlog's size doesn't matter.
        """
        rows = self._db.rows(
            """WITH RECURSIVE queries (name) AS (
                   SELECT min(query) FROM jobs WHERE state = 'waiting'
                   UNION ALL
                   SELECT (SELECT min(query) FROM jobs WHERE state = 'waiting' AND query > name)
                   FROM queries WHERE name IS NOT NULL)
               SELECT number, id, fingerprint IS NULL, query, parameters, due, admitted_at,
                      attempts, not_before, unreachable_since, message
               FROM queries CROSS JOIN jobs ON number = (
                   SELECT number FROM jobs WHERE state = 'waiting' AND query = name
                   ORDER BY due, id_order LIMIT 1)
               ORDER BY due, id_order"""
        )
        return [Job(*row) for row in rows]

    def running(self) -> set[int]:
        sql = f"SELECT number FROM jobs INDEXED BY jobs_started WHERE {STARTED} AND state = 'running'"
        return {number for (number,) in self._db.rows(sql)}

    def claim(self, job: Job, runs_alone: bool) -> None:
        """The attempt counts from here, so that a query which kills the agent can't do so for ever."""
        with self._db.transaction():
            if runs_alone:
                # Any that was put back gives up its place. Otherwise this result would wait for that
                # job, which in an incremental query waits for this result.
                self._db.rows(
                    f"""UPDATE jobs INDEXED BY jobs_started SET position = NULL
                        WHERE query = ? AND {STARTED} AND state = 'waiting' AND number <> ?""",
                    *(job.query, job.number),
                )
            attempt = self._db.value(
                "INSERT INTO attempts (job, started_at) VALUES (?, ?) RETURNING number",
                *(job.number, self._db.clock.now()),
            )
            if not self._db.rows(
                """UPDATE jobs SET state = 'running', attempts = attempts + 1,
                   position = coalesce(position, ?)
                   WHERE number = ? AND state = 'waiting' RETURNING 1""",
                *(attempt, job.number),
            ):
                raise LookupError(f"job {job.id} was claimed, but is not waiting")

    def end_attempt(self, job: int, ending: str) -> None:
        self._db.rows(
            "UPDATE attempts SET ended_at = ?, ending = ? WHERE job = ? AND ended_at IS NULL",
            *(self._db.clock.now(), one_line(ending), job),
        )

    def postpone(
        self,
        job: int,
        cause: str,
        until: float = 0,
        counts: bool = True,
        unreachable_since: float | None = None,
    ) -> None:
        """Puts a running job back to wait."""
        with self._db.transaction():
            if unreachable_since is not None:  # nothing ran, and an hour of these would bury the history
                self._db.rows("DELETE FROM attempts WHERE job = ? AND ended_at IS NULL", job)
            self.end_attempt(job, cause)
            if not self._db.value("SELECT newest FROM jobs WHERE number = ?", job):
                self._close(job, "running", "replaced", _REPLACED)
            self._db.rows(
                """UPDATE jobs SET state = 'waiting', message = ?, not_before = ?, attempts = attempts - ?,
                   unreachable_since = ? WHERE number = ? AND state = 'running'""",
                *(one_line(cause), until, not counts, unreachable_since, job),
            )

    def recover(self) -> None:
        """The folder is locked, so at start-up every running job is an orphan."""
        with self._db.transaction():
            for job in self.running():
                self.postpone(job, "the agent stopped abruptly while the query ran.")

    def fail(self, job: int, state: str, cause: str) -> None:
        self.conclude(job, state, Status.FAILED, f"Failed: {cause}")

    def cancel(self, job_id: str, cause: str, by_platform: bool) -> list[int]:
        """Only the operator may give up on a result that is saved. Its files are then kept, unsent."""
        with self._db.transaction():
            rows = self._db.rows(
                """SELECT number, state FROM jobs WHERE id = ? AND state <> 'done'
                   AND NOT (? AND (state = 'delivering' OR fingerprint IS NULL))""",
                job_id,
                by_platform,
            )
            for number, state in rows:
                self._db.rows("UPDATE files SET refusal = ? WHERE job = ?", cause, number)
                self.conclude(number, state, Status.CANCELLED, f"Cancelled: {cause}")
            return [number for number, _ in rows]

    def conclude(self, job: int, state: str, status: Status, message: str | None = None) -> bool:
        with self._db.transaction():
            if closed := self._close(job, state, status, message):
                self._statuses.announce(job)
            return closed

    def _close(self, job: int, state: str, outcome: str, message: str | None) -> bool:
        if not self._db.rows(
            """UPDATE jobs SET state = 'done', outcome = ?, message = coalesce(?, message), finished_at = ?,
               reported_at = NULL, resends = 0 WHERE number = ? AND state = ? RETURNING 1""",
            *(outcome, message and one_line(message), self._db.clock.now(), job, state),
        ):
            return False
        if state == "running":
            self.end_attempt(job, message or outcome)
        if state == "delivering":
            self._db.ring(self._db.bells.delivered)
        else:  # later results may have been waiting for this job
            self._db.ring(self._db.bells.jobs, self._db.bells.files)
        return True

    def prune(
        self, before: float, requests_before: float, still_listed: Collection[str], limit: int = 1000
    ) -> int:
        """Forgets up to `limit` finished jobs that have nothing left to send, with their refused files."""
        with self._db.transaction():
            numbers = self._db.value(
                """SELECT json_group_array(number) FROM (
                       SELECT number FROM jobs WHERE finished_at < ?
                       AND (fingerprint IS NULL OR NOT newest
                            OR (finished_at < ? AND id NOT IN (SELECT value FROM json_each(?))))
                       AND NOT EXISTS (SELECT 1 FROM statuses WHERE job = jobs.number)
                       AND NOT EXISTS (SELECT 1 FROM files WHERE job = jobs.number AND refusal IS NULL)
                       LIMIT ?)""",
                *(before, requests_before, json.dumps(list(still_listed)), limit),
            )
            chosen = "IN (SELECT value FROM json_each(?))"
            self._db.release(
                self._db.rows(f"DELETE FROM marks WHERE job {chosen} RETURNING spool_key", numbers)
            )
            self._db.release(
                self._db.rows(f"DELETE FROM files WHERE job {chosen} RETURNING spool_key", numbers)
            )
            return len(self._db.rows(f"DELETE FROM jobs WHERE number {chosen} RETURNING 1", numbers))
