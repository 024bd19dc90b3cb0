"""`connector retry`."""

from pathlib import Path

import click

from connector.cli.options import config_option
from connector.cli.state import find_jobs, open_journal, wake_agent
from connector.config.load import load_agent
from connector.journal.reports import Selection
from connector.model.errors import InputError


@click.command()
@config_option
@click.argument("job_id", metavar="ID")
def retry(config: Path, job_id: str) -> None:
    """Send a refused file again. The job's final status stays as it is."""
    agent = load_agent(config)
    find_jobs(agent, Selection(id=job_id), limit=1)  # refuses an unknown Id
    with open_journal(agent) as journal:
        names = journal.jobs.retry(job_id)
    if not names:
        raise InputError(f"Job {job_id} has no refused file. To run it anew, give its request a new time.")
    when = "now" if wake_agent(agent) else "when the agent starts"
    click.echo(f"{' '.join(names)} will be sent {when}.")
