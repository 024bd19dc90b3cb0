"""What the journal shows to operators, as data that is ready for JSON."""

from typing import Any

from connector.journal.database import STARTED, Database
from connector.model.times import Instant, format_time

OPEN_STATES = ("waiting", "running", "delivering")
OUTCOMES = ("success", "rejected", "failed", "cancelled", "replaced")
OUTBOX_FIGURES = ("unsent_files", "unsent_bytes", "refused_files", "refused_bytes", "unsent_statuses")

_JOB_COLUMNS = (
    *("number", "id", "query", "parameters", "due", "state", "outcome", "message", "result_files"),
    *("row_count", "admitted_at", "finished_at", "reported_at", "resent_at"),
)


def _readable(columns: tuple[str, ...], row: Any) -> dict[str, Any]:
    return {
        name: format_time(value, "milliseconds") if name.endswith("_at") and value is not None else value
        for name, value in zip(columns, row, strict=True)
    }


class Reports:
    def __init__(self, database: Database) -> None:
        self._db = database

    def job_counts(self) -> dict[str, int]:
        """Open jobs by state, and all finished ones by outcome, pruned or not."""
        counted = dict(self._db.rows("SELECT name, value FROM totals WHERE kind = 'jobs'"))
        return {name: counted.get(name, 0) for name in OPEN_STATES + OUTCOMES}

    def outbox(self) -> dict[str, int]:
        row = self._db.rows(
            """SELECT count(*) - count(refusal), total(size) FILTER (WHERE refusal IS NULL),
                      count(refusal), total(size) FILTER (WHERE refusal NOTNULL),
                      (SELECT count(*) FROM statuses) FROM files"""
        )[0]
        return dict(zip(OUTBOX_FIGURES, map(int, row), strict=True))

    def open_jobs(self, limit: int) -> list[dict[str, Any]]:
        """Running and delivering jobs first, then those that wait, by time."""
        return self._jobs(
            f"""number IN (SELECT number FROM jobs INDEXED BY jobs_started WHERE {STARTED}
                           UNION SELECT * FROM (SELECT job FROM files WHERE refusal IS NULL LIMIT ?1)
                           UNION SELECT * FROM (SELECT number FROM jobs WHERE state = 'waiting'
                                                ORDER BY due, id_order LIMIT ?1))
                AND state <> 'done' ORDER BY state <> 'running', state = 'waiting', due, id_order LIMIT ?1""",
            limit,
        )

    def history(self, job_id: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        if job_id is None:
            return self._jobs("1 ORDER BY number DESC LIMIT ?", limit)
        return self._jobs("id = ? ORDER BY number DESC LIMIT ?", job_id, limit)

    def _jobs(self, selection: str, *values: object) -> list[dict[str, Any]]:
        jobs = []
        for row in self._db.rows(f"SELECT {', '.join(_JOB_COLUMNS)} FROM jobs WHERE {selection}", *values):
            job = _readable(_JOB_COLUMNS, row)
            number = job.pop("number")
            job["due"], job["result_files"] = str(Instant.from_key(job["due"])), job["result_files"].split()
            job["attempts"] = self._parts("attempts", ("started_at", "ended_at", "ending"), number)
            job["kept_files"] = self._parts("files", ("name", "size", "spool_key", "refusal"), number)
            jobs.append(job)
        return jobs

    def _parts(self, table: str, columns: tuple[str, ...], job: int) -> list[dict[str, Any]]:
        rows = self._db.rows(f"SELECT {', '.join(columns)} FROM {table} WHERE job = ? ORDER BY number", job)
        return [_readable(columns, row) for row in rows]
