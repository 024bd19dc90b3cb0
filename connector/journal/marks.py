"""How far incremental queries, folders and local schedules have got."""

from connector.core.errors import InputError
from connector.core.jobs import Mark
from connector.journal.database import Database

ANY_PARAMETERS = "*"


class Marks:
    def __init__(self, database: Database) -> None:
        self._db = database

    def current(self, query: str, parameters: str) -> Mark:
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
            mark.position,
            mark.since,
            mark.sent,
        )

    def settle(self, job: int, keep: bool) -> None:
        """Puts the job's proposed mark into effect, or drops it."""
        for query, parameters, position, since, key in self._db.rows(
            """DELETE FROM marks WHERE job = ? AND job <> 0
               RETURNING query, parameters, position, since, spool_key""",
            job,
        ):
            if keep:
                self._remove("query = ? AND parameters = ? AND job = 0", query, parameters)
                self.propose(0, query, parameters, Mark(position, since, key))
            else:
                self._db.release([(key,)])

    def rewind(self, query: str, parameters: str, position: str | None) -> None:
        """The next run sends every row from `position` on, whether or not it was sent before."""
        with self._db.transaction():
            if running := self._db.value(
                """SELECT id FROM jobs WHERE query = ? AND state = 'running'
                   AND position IS NOT NULL AND state <> 'done' AND state <> 'delivering'""",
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

    def schedules(self) -> dict[str, float]:
        """By lower-case name, the time up to which each local job's runs are admitted or passed over."""
        return dict(self._db.rows("SELECT name, handled_until FROM schedules"))

    def move_schedule(self, name: str, handled_until: float | None) -> None:
        with self._db.transaction():
            self._db.rows("DELETE FROM schedules WHERE name = ?", name)
            if handled_until is not None:
                self._db.rows("INSERT INTO schedules VALUES (?, ?)", name, handled_until)
