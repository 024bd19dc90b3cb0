"""Opens a shared journal."""

import os
from pathlib import Path

from connector.journal.shared.address import JournalAddress
from connector.journal.shared.database import PostgresqlDatabase, Term
from connector.journal.shared.moving import has_state
from connector.journal.shared.schema import prepare
from connector.journal.shared.spool import SharedSpool
from connector.journal.store import JOURNAL_FILE, Journal
from connector.model.errors import ConfigError
from connector.model.times import Clock


class SharedJournal(Journal):
    """With a `term` it is the active host's. Without, it is a command's."""

    spool: SharedSpool

    def __init__(self, folder: Path, clock: Clock, address: JournalAddress, term: Term | None = None) -> None:
        # Not `spool`, which may hold the files of a journal that hasn't been moved.
        spool = SharedSpool(folder / "scratch", address)
        super().__init__(folder, clock, PostgresqlDatabase(address, term), spool)

    def close(self) -> None:
        super().close()
        self.spool.close()


def open_for_command(folder: Path, address: JournalAddress) -> SharedJournal:
    """Also for a standby's first look. It refuses a journal that isn't the one in use."""
    prepare(address)
    if os.path.exists(folder / JOURNAL_FILE) and not has_state(address):  # noqa: PTH110
        raise ConfigError(
            f"journal_url is set, but the journal is in {folder}. Run `connector journal move` "
            "to take it to PostgreSQL, or remove journal_url."
        )
    return SharedJournal(folder, Clock(), address)
