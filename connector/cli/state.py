"""How commands open the journal, whether or not the agent is running."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from connector.config.agent import AgentSettings
from connector.daemon.chores import FINISHED_BY_COMMANDS
from connector.daemon.control import ask_agent
from connector.journal.folder import as_owner, make_folder, user_name
from connector.journal.reports import Selection
from connector.journal.sqlite import needs_upgrade
from connector.journal.store import JOURNAL_FILE, Journal
from connector.model.errors import ConnectorError, InputError, quoted
from connector.model.jobs import Finished
from connector.model.times import Clock


def has_journal(agent: AgentSettings) -> bool:
    folder = agent.state_dir
    if folder.exists() and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        owner = user_name(folder.stat().st_uid)
        raise ConnectorError(f"{folder} belongs to {owner}. Run this with sudo, or as that user.")
    return (folder / JOURNAL_FILE).exists()


@contextmanager
def open_journal(agent: AgentSettings) -> Iterator[Journal]:
    folder = agent.state_dir
    if not has_journal(agent):
        make_folder(folder)
    with as_owner(folder):
        if needs_upgrade(folder / JOURNAL_FILE) and ask_agent(folder):
            raise ConnectorError(
                "The agent that runs is of an older release, and couldn't use the journal once this one "
                "had upgraded it. Restart the agent first."
            )
        with closing(Journal(folder, Clock())) as journal:

            def leave_for_the_log(job: Finished) -> None:
                with journal.together():
                    earlier = journal.fact(FINISHED_BY_COMMANDS) or []
                    journal.set_fact(FINISHED_BY_COMMANDS, [*earlier, asdict(job)])

            journal.bells.finished = leave_for_the_log
            yield journal


def wake_agent(agent: AgentSettings) -> bool:
    """After a change to the journal. Returns whether an agent is there to act on it."""
    return ask_agent(agent.state_dir) is not None


def find_jobs(agent: AgentSettings, selection: Selection, limit: int) -> list[dict[str, Any]]:
    """Newest first. An Id that has no job is an error."""
    jobs = []
    if has_journal(agent):
        with open_journal(agent) as journal:
            jobs = journal.reports.history(selection, limit)
    if selection == Selection(id=selection.id) and selection.id and not jobs:
        raise InputError(
            f"There is no job {quoted(selection.id)}. `connector history` lists the recent ones."
        )
    return jobs
