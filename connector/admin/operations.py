"""Commands that read or change the journal, whether or not the agent is running."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from connector.config.load import load_agent, load_items, load_platform
from connector.daemon.control import ask_agent
from connector.journal.folder import as_owner, make_folder, user_name
from connector.journal.marks import ANY_PARAMETERS
from connector.journal.store import JOURNAL_FILE, Journal
from connector.model.errors import ConnectorError, InputError, quoted
from connector.model.increments import parameter_set, parse_position
from connector.model.parameters import bind
from connector.model.times import Clock
from connector.stages.schedule import local_job


def has_journal(state_dir: Path) -> bool:
    if state_dir.exists() and not os.access(state_dir, os.R_OK | os.W_OK | os.X_OK):
        owner = user_name(state_dir.stat().st_uid)
        raise ConnectorError(f"{state_dir} belongs to {owner}. Run this with sudo, or as that user.")
    return (state_dir / JOURNAL_FILE).exists()


@contextmanager
def open_journal(state_dir: Path) -> Iterator[Journal]:
    if not has_journal(state_dir):
        make_folder(state_dir)
    with as_owner(state_dir), closing(Journal(state_dir, Clock())) as journal:
        yield journal


def job_history(folder: Path, job_id: str | None, limit: int) -> list[dict[str, Any]]:
    return _history(load_agent(folder).state_dir, job_id, limit)


def _history(state_dir: Path, job_id: str | None, limit: int) -> list[dict[str, Any]]:
    jobs = []
    if has_journal(state_dir):
        with open_journal(state_dir) as journal:
            jobs = journal.reports.history(job_id, limit)
        for file in (file for job in jobs for file in job["kept_files"]):
            file["path"] = (key := file.pop("spool_key")) and str(journal.spool.path(key))
    if job_id and not jobs:
        raise InputError(f"There is no job {quoted(job_id)}. `connector history` lists the recent ones.")
    return jobs


def trigger_job(folder: Path, name: str) -> tuple[str, bool]:
    """The run's Id, and whether an agent is there to run it."""
    agent = load_agent(folder)
    job = local_job(load_items(folder, agent.timezone).job(name), Clock().now(), f"-{os.urandom(2).hex()}")
    with open_journal(agent.state_dir) as journal:
        journal.jobs.admit([job])
    return job.id, ask_agent(agent.state_dir) is not None


def cancel_job(folder: Path, job_id: str) -> str:
    state_dir = load_agent(folder).state_dir
    (newest,) = _history(state_dir, job_id, 1)
    with open_journal(state_dir) as journal:
        if not journal.jobs.cancel(job_id, "the operator asked for it.", by_platform=False):
            raise InputError(f"Job {job_id} has already finished: {newest['outcome'] or 'just now'}.")
    ask_agent(state_dir)
    return f"Job {job_id} is cancelled."


def retry_job(folder: Path, job_id: str) -> str:
    state_dir = load_agent(folder).state_dir
    _history(state_dir, job_id, 1)  # refuses an unknown Id
    with open_journal(state_dir) as journal:
        if not (names := journal.outbox.retry(job_id)):
            raise InputError(
                f"Job {job_id} has no refused file. To run it anew, give its request a new time."
            )
    when = "now" if ask_agent(state_dir) else "when the agent starts"
    return f"{' '.join(names)} will be sent {when}."


def list_marks(folder: Path) -> list[dict[str, str]]:
    state_dir = load_agent(folder).state_dir
    if not has_journal(state_dir):
        return []
    with open_journal(state_dir) as journal:
        return [
            dict(zip(("query", "parameters", "position"), row, strict=True))
            for row in journal.marks.positions()
        ]


def rewind(folder: Path, name: str, position: str, given: Mapping[str, Any]) -> str:
    agent = load_agent(folder)
    items = load_items(folder, agent.timezone)
    query = items.query(name)
    if query.incremental:
        if type(parse_position(position)) is not type(parse_position(query.incremental.start)):
            raise InputError(f"{quoted(position)} is not of the same kind as incremental.start.")
        parameters = parameter_set(bind(query.parameters, given, agent.timezone)) if given else ANY_PARAMETERS
        new_position, effect = (
            position,
            f"every row from {position} on, for {'that' if given else 'each'} parameter set",
        )
    elif query.keeps_mark and position.lower() == "start":
        parameters, new_position, effect = ANY_PARAMETERS, None, "every file again"
    else:
        raise InputError(f"{query.name} is not incremental. For a folder's query, give the value `start`.")
    with open_journal(agent.state_dir) as journal:
        journal.marks.rewind(query.name.lower(), parameters, new_position)
    return f"The next run of {query.name} sends {effect}."


def adopt_state(folder: Path) -> str:
    platform, state_dir = load_platform(folder), load_agent(folder).state_dir
    with open_journal(state_dir) as journal:
        if agent := ask_agent(state_dir):
            raise ConnectorError(f"The agent is running (process id {agent['pid']}). Stop it first.")
        journal.set_owner(platform.service_url, platform.connector_name)
    return f"{state_dir} now belongs to connector {platform.connector_name} at {platform.service_url}."
