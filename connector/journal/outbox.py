"""Results, from the moment they are saved until the platform has them."""

from collections.abc import Iterable
from dataclasses import dataclass

from connector.journal.database import STARTED, Database
from connector.journal.jobs import Jobs
from connector.journal.marks import Marks
from connector.model.content import Content
from connector.model.errors import InputError, one_line
from connector.model.jobs import BUILT_IN_QUERIES, Job, Status
from connector.model.results import Result, ResultFile

# A result waits for any job of its query that started earlier and has no result yet.
_IN_TURN = f"""(files.query IN {BUILT_IN_QUERIES} OR NOT EXISTS (
    SELECT 1 FROM jobs WHERE query = files.query AND {STARTED} AND position < files.position))"""


@dataclass(frozen=True)
class Unsent:
    number: int
    job: int
    job_id: str
    query: str
    handler: str
    file: ResultFile


class Outbox:
    def __init__(self, database: Database, jobs: Jobs, marks: Marks) -> None:
        self._db, self._jobs, self._marks = database, jobs, marks

    def finish(self, job: Job, result: Result, handler: str, mark_parameters: str = "") -> bool:
        """Saves a running job's result. From here on, its query never runs again."""
        with self._db.transaction():
            position = self._db.value(
                """UPDATE jobs SET state = 'delivering', message = ?, result_files = ?, row_count = ?
                   WHERE number = ? AND state = 'running' RETURNING position""",
                *(
                    one_line(result.summary),
                    " ".join(file.name for file in result.files),
                    result.rows,
                    job.number,
                ),
            )
            if position is None:
                return False
            self._jobs.end_attempt(job.number, "finished")
            for file in result.files:
                content = file.content
                self._db.rows(
                    """INSERT INTO files (job, query, position, handler, name, content_type, size, digest,
                                          spool_key, inline) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                    *(job.number, job.query, position, handler, file.name, file.content_type),
                    *(content.size, content.digest, content.key, content.inline),
                )
            if result.mark:
                self._marks.propose(job.number, job.query, mark_parameters, result.mark)
                if result.mark.value is None:  # a folder's files count as sent once they are safe here
                    self._marks.confirm(job.number)
            if not result.files:
                self._jobs.conclude(job.number, "delivering", Status.SUCCESS)
            self._db.ring(self._db.bells.files)
            return True

    def queries_ready(self) -> dict[str, int]:
        """The queries whose next result may be sent, with that result's position."""
        rows = self._db.rows(
            f"""WITH RECURSIVE queries (lane) AS (
                    SELECT min(query) FROM files WHERE refusal IS NULL
                    UNION ALL
                    SELECT (SELECT min(query) FROM files WHERE refusal IS NULL AND query > lane)
                    FROM queries WHERE lane IS NOT NULL)
                SELECT lane, position FROM queries CROSS JOIN files ON number = (
                    SELECT number FROM files WHERE refusal IS NULL AND query = lane ORDER BY position LIMIT 1)
                WHERE {_IN_TURN}"""
        )
        return dict(rows)

    def next_files(self, query: str, limit: int, before: int | None) -> list[Unsent]:
        rows = self._db.rows(
            f"""SELECT number, job, (SELECT id FROM jobs WHERE jobs.number = job), query, handler,
                       name, content_type, size, digest, inline, spool_key, {_IN_TURN}
                FROM files WHERE refusal IS NULL AND query = ? AND position < ?
                ORDER BY position, number LIMIT ?""",
            *(query, before or 2**63 - 1, limit),
        )
        return [
            Unsent(number, job, job_id, lane, handler, ResultFile(name, content_type, Content(*content)))
            for number, job, job_id, lane, handler, name, content_type, *content, in_turn in rows
            if in_turn
        ]

    def acknowledge(self, files: Iterable[Unsent]) -> list[Unsent]:
        """Returns the files that completed their jobs, which are now a Success."""
        completed = []
        with self._db.transaction():
            for sent in files:
                self._db.rows("DELETE FROM files WHERE number = ?", sent.number)
                self._db.release([(sent.file.content.key,)])
                if not self._db.value("SELECT 1 FROM files WHERE job = ?", sent.job):
                    self._marks.confirm(sent.job)
                    if self._jobs.conclude(sent.job, "delivering", Status.SUCCESS):
                        completed.append(sent)
                    else:  # after `connector retry`
                        self._db.rows(
                            "UPDATE jobs SET resent_at = ? WHERE number = ?", self._db.clock.now(), sent.job
                        )
            self._db.ring(self._db.bells.delivered)
        return completed

    def refuse(self, unsent: Unsent, cause: str) -> None:
        with self._db.transaction():
            self._db.rows("UPDATE files SET refusal = ? WHERE number = ?", one_line(cause), unsent.number)
            self._jobs.fail(unsent.job, "delivering", cause)
            self._db.ring(self._db.bells.delivered)

    def retry(self, job_id: str) -> list[str]:
        """Queues a job's refused files again, and returns their names. Its final status stays."""
        with self._db.transaction():
            if self._db.value(
                "SELECT 1 FROM files JOIN jobs ON job = jobs.number WHERE id = ? AND overtaken", job_id
            ):
                raise InputError(
                    "A later run has taken over this increment's rows, so they would arrive twice."
                )
            rows = self._db.rows(
                """UPDATE files SET refusal = NULL
                   WHERE refusal IS NOT NULL AND job IN (SELECT number FROM jobs WHERE id = ?)
                   RETURNING name""",
                job_id,
            )
            self._db.ring(self._db.bells.files)
            return [name for (name,) in rows]

    def waits_for_a_retry(self, query: str) -> bool:
        """Whether the query has results that can't go until one of its jobs has run again."""
        sql = f"""SELECT 1 FROM jobs INDEXED BY jobs_started
                  WHERE query = ?1 AND {STARTED} AND state = 'waiting'
                  AND position < (SELECT max(position) FROM files WHERE refusal IS NULL AND query = ?1)"""
        return bool(self._db.value(sql, query))

    def any_unsent(self, query: str | None = None) -> bool:
        sql = "SELECT 1 FROM files WHERE refusal IS NULL"
        return bool(
            self._db.value(f"{sql} AND query = ? LIMIT 1", query)
            if query
            else self._db.value(f"{sql} LIMIT 1")
        )

    def unsent_bytes(self) -> dict[str, int]:
        """By handler."""
        return dict(self._db.rows("SELECT name, value FROM totals WHERE kind = 'unsent'"))
