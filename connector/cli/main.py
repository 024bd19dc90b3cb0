"""The `connector` command. Each command imports what it needs, so that the daemon stays small."""

import os
import sys
from pathlib import Path

import click

from connector import __version__
from connector.cli import certificates, jobs, queries, query, setup
from connector.cli.options import config_option
from connector.model.errors import ConfigError, ConnectorError
from connector.support.secrets import redact

BAD_CONFIGURATION = 78


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="connector-agent")
def connector() -> None:
    """Runs a platform's named queries behind a firewall, and sends the results back.

    Start with `connector init`, then `connector check`. Exit codes: 0 done, 1 failed, 2 wrong usage,
    78 bad configuration.
    """


@connector.command()
@config_option
@click.option("--once", is_flag=True, help="Poll once, run what is due, deliver, and exit.")
def run(config: Path, once: bool) -> None:
    """Run the agent.

    SIGHUP reloads sources, queries and jobs. SIGTERM lets running jobs finish, then exits. With --once,
    the exit code is 0 if the poll worked and nothing is left to deliver.
    """
    from connector.daemon.start import run_agent

    sys.exit(run_agent(config, once))


for command in (
    *(setup.init, setup.check, setup.adopt, setup.completion, certificates.cert, query.query, queries.mark),
    *(jobs.status, jobs.history, jobs.trigger, jobs.cancel, jobs.retry),
):
    connector.add_command(command)


def main() -> None:
    try:
        connector(prog_name="connector")
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        sys.exit(f"Can't read or write {error.filename or 'a file'}: {error.strerror or error}.")
    except ConnectorError as error:
        click.echo(redact(str(error)), err=True)
        sys.exit(BAD_CONFIGURATION if isinstance(error, ConfigError) else 1)
