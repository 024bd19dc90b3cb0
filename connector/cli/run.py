"""`connector run`."""

import sys
from pathlib import Path

import click

from connector.cli.options import config_option
from connector.daemon.start import run_agent


@click.command()
@config_option
@click.option("--once", is_flag=True, help="Poll once, run what is due, deliver, and exit.")
def run(config: Path, once: bool) -> None:
    """Run the agent.

    SIGTERM lets running jobs finish, then exits. With --once, the exit code is 0 if the poll worked and
    nothing is left to deliver.
    """
    sys.exit(run_agent(config, once))
