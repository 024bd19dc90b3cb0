"""How far incremental queries, folders and local schedules have got."""

from connector.journal.database import STARTED, Database
from connector.model.errors import InputError
from connector.model.marks import Mark

ANY_PARAMETERS = "*"


class Marks:
    def __init__(self, database: Database) -> None:
        self._db = database

    def begin_run(self, query: str, parameters: str) -> Mark:
        """The mark that a run starts from. It also takes over the rows of any increment that was refused."""
        refused = "query = ? AND parameters = ? AND job <> 0"
        self._db.rows(
            f"UPDATE files SET overtaken = 1 WHERE job IN (SELECT job FROM marks WHERE {refused})",
            query,
            parameters,
        )
        self._remove(refused, query, parameters)
        rows = self._db.rows(
            """SELECT position, since, spool_key FROM marks
               WHERE query = ?1 AND parameters IN (?2, ?3) AND job = 0 ORDER BY parameters = ?3""",
            query,
            parameters,
            ANY_PARAMETERS,
        )
        return Mark(*rows[0]) if rows else Mark()

    def propose(self, job: int, query: str, parameters: str, mark: Mark) -> None:
        self._db.rows(
            "INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?)",
            query,
            parameters,
            job,
            mark.value,
            mark.since,
            mark.sent,
        )

    def confirm(self, job: int) -> None:
        """Puts the job's proposed mark, if it has one, into effect."""
        for query, parameters in self._db.rows(
            "SELECT query, parameters FROM marks WHERE job = ? AND job <> 0", job
        ):
            self._remove("query = ? AND parameters = ? AND job = 0", query, parameters)
            self._db.rows("UPDATE marks SET job = 0 WHERE job = ? AND job <> 0", job)

    def rewind(self, query: str, parameters: str, position: str | None) -> None:
        """The next run sends every row from `position` on, whether or not it was sent before."""
        with self._db.transaction():
            if running := self._db.value(
                f"SELECT id FROM jobs WHERE query = ? AND state = 'running' AND {STARTED}",
                query,
            ):
                raise InputError(f"Job {running} is running {query} now. Wait for it, or cancel it.")
            self._remove("query = ?1 AND ?2 IN (parameters, ?3)", query, parameters, ANY_PARAMETERS)
            self.propose(0, query, parameters, Mark(position, position))

    def _remove(self, condition: str, *values: str) -> None:
        self._db.release(self._db.rows(f"DELETE FROM marks WHERE {condition} RETURNING spool_key", *values))

    def positions(self) -> list[tuple[str, str, str]]:
        """The query, parameters and position of each."""
        return list(
            self._db.rows("SELECT query, parameters, position FROM marks WHERE job = 0 AND position NOTNULL")
        )

    def schedules(self) -> dict[str, tuple[str, float]]:
        """By job: its rule, and the time up to which its runs are admitted or passed over."""
        return {row[0]: row[1:] for row in self._db.rows("SELECT name, rule, handled_until FROM schedules")}

    def move_schedule(self, name: str, rule: str, handled_until: float) -> None:
        self._db.rows("REPLACE INTO schedules VALUES (?, ?, ?)", name, rule, handled_until)

    def forget_schedule(self, name: str) -> None:
        self._db.rows("DELETE FROM schedules WHERE name = ?", name)
