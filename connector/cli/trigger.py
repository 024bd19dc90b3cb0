"""`connector trigger`."""

import os
import time
from pathlib import Path

import click

from connector.cli.options import config_option
from connector.cli.state import open_journal, wake_agent
from connector.config.load import load_agent, load_items
from connector.stages.schedule import local_jobs


@click.command()
@config_option
@click.argument("job")
def trigger(config: Path, job: str) -> None:
    """Run a local job now, and print the run's Id, or one for each iteration."""
    agent = load_agent(config)
    schedule = load_items(config, agent.timezone).schedule(job)
    jobs = local_jobs(schedule, due=time.time(), trigger=os.urandom(2).hex())
    with open_journal(agent) as journal:
        journal.jobs.admit(jobs)
    for admitted in jobs:
        click.echo(admitted.id)
    if not wake_agent(agent):
        click.echo("The agent isn't running. The job runs when it starts.", err=True)
