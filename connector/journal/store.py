"""Opens the journal and the spool in a state folder."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from connector.journal.database import Bells, Database
from connector.journal.jobs import Jobs
from connector.journal.marks import Marks
from connector.journal.outbox import Outbox
from connector.journal.reports import Reports
from connector.journal.statuses import Statuses
from connector.model.errors import ConfigError
from connector.model.times import Clock
from connector.results.spool import Spool

JOURNAL_FILE = "journal.db"


class Journal:
    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder, self.spool = folder, Spool(folder / "spool")
        self._db = Database(folder / JOURNAL_FILE, self.spool, clock)
        self.statuses = Statuses(self._db)
        self.marks = Marks(self._db)
        self.jobs = Jobs(self._db, self.statuses)
        self.outbox = Outbox(self._db, self.jobs, self.marks)
        self.reports = Reports(self._db)
        self.close, self.close_for_exit = self._db.close, self._db.close_for_exit

    def together(self) -> AbstractContextManager[None]:
        """The transitions inside share one commit, and all fail if one does."""
        return self._db.transaction()

    def listen(self, bells: Bells) -> None:
        self._db.bells = bells

    def fact(self, name: str) -> Any:
        return json.loads(self._db.value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: Any) -> None:
        self._db.rows("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def require_owner(self, service_url: str, connector_name: str) -> None:
        """Ids mean nothing on another platform, and its results must not be sent there."""
        owner = self.fact("owner")
        if owner and owner != [service_url, connector_name] and any(self.reports.job_counts().values()):
            raise ConfigError(
                f"state_dir {self.folder} belongs to connector {owner[1]} at {owner[0]}. Set a new state_dir "
                "to start afresh or, if this is the same platform under a new address or name, "
                "stop the agent and run `connector adopt`."
            )

    def set_owner(self, service_url: str, connector_name: str) -> None:
        if self.fact("owner") != [service_url, connector_name]:
            self.set_fact("owner", [service_url, connector_name])

    def recover(self) -> None:
        """At start-up, with the folder locked: undoes whatever a kill left half done."""
        self.jobs.recover()
        self.spool.folder.mkdir(exist_ok=True)
        named = self._db.rows("SELECT spool_key FROM files UNION SELECT spool_key FROM marks")
        self.spool.remove_all_but({key for (key,) in named})
