"""Statuses on their way to the platform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from connector.journal.database import Database
from connector.model.jobs import StatusRow

_RUN_ANEW = " This status is a repeat. To run the request anew, give it a new execution time."


@dataclass(frozen=True)
class StatusFile:
    name: str
    body: bytes
    last_status: int


class Statuses:
    def __init__(self, database: Database) -> None:
        self._db = database

    def announce(self, job: int, addition: str = "") -> None:
        """Queues the job's present status, within the transaction that changed it."""
        self._db.rows(
            """INSERT INTO statuses
                   (job, request_id, execution_time, status, message, at, result_files, row_count)
               SELECT number, id, execution_time, coalesce(outcome, 'accepted'),
                      CASE WHEN outcome IS NULL
                           THEN 'It will run at ' || rtrim(rtrim(due, '0'), '.') || 'Z, in its turn.'
                           ELSE substr(message, 1, 1000 - length(?1)) || ?1 END,
                      ?2, iif(outcome = 'success', result_files, ''),
                      iif(outcome = 'success', row_count, NULL)
               FROM jobs WHERE number = ?3 AND newest AND fingerprint IS NOT NULL""",
            addition,
            self._db.clock.now(),
            job,
        )
        self._db.ring(self._db.bells.statuses)

    def resend(self, request_id: str) -> None:
        with self._db.transaction():
            for (job,) in self._db.rows(
                """UPDATE jobs SET reported_at = NULL, resends = resends + 1
                   WHERE id = ? AND newest AND reported_at IS NOT NULL RETURNING number""",
                request_id,
            ):
                self.announce(job, _RUN_ANEW)

    def next_file(
        self, limit: int, build: Callable[[Sequence[StatusRow]], tuple[str, bytes, int]]
    ) -> StatusFile | None:
        """The file in flight, or a new one. `build` returns its name, bytes and last row's number."""
        with self._db.transaction():
            if sealed := self._db.rows("SELECT name, body, last_status FROM status_file"):
                return StatusFile(*sealed[0])
            rows = self._db.rows(
                """SELECT number, request_id, execution_time, status, message, at, result_files, row_count
                   FROM statuses ORDER BY number LIMIT ?""",
                limit,
            )
            if not rows:
                return None
            file = StatusFile(*build([StatusRow(*row) for row in rows]))
            self._db.rows(
                "INSERT INTO status_file VALUES (1, ?, ?, ?)", file.name, file.body, file.last_status
            )
            return file

    def acknowledge(self, file: StatusFile) -> None:
        with self._db.transaction():
            self._db.rows(
                """UPDATE jobs SET reported_at = ?1
                   WHERE number IN (SELECT job FROM statuses WHERE number <= ?2)
                     AND NOT EXISTS (SELECT 1 FROM statuses s WHERE s.job = jobs.number AND s.number > ?2)""",
                self._db.clock.now(),
                file.last_status,
            )
            self._db.rows("DELETE FROM statuses WHERE number <= ?", file.last_status)
            self._db.rows("DELETE FROM status_file")

    def any_unsent(self) -> bool:
        return bool(
            self._db.value("SELECT EXISTS (SELECT 1 FROM statuses) OR EXISTS (SELECT 1 FROM status_file)")
        )
