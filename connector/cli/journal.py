"""`connector journal`."""

from pathlib import Path

import click

from connector.cli.options import config_option
from connector.config.load import load_agent
from connector.daemon.control import ask_agent
from connector.journal.folder import as_owner, locked, make_folder
from connector.journal.store import JOURNAL_FILE
from connector.model.errors import ConfigError, ConnectorError


@click.group()
def journal() -> None:
    """Manage the journal that standby hosts share."""


@journal.command()
@config_option
@click.option("--to", type=click.Choice(["postgresql", "sqlite"]), help="By default, to where it isn't.")
def move(config: Path, to: str | None) -> None:
    """Carry the agent's state from the state folder to journal_url, or back.

    Stop the agent on every host first. journal_url must be set for either direction.
    """
    agent = load_agent(config)
    if agent.journal is None:
        raise ConfigError("journal_url is not set in connector.properties. Set it, for either direction.")
    from connector.journal.shared import moving, schema  # they need psycopg, which is optional

    folder, address = agent.state_dir, agent.journal
    if running := ask_agent(folder):
        raise ConnectorError(
            f"The agent is running (process id {running['pid']}). Stop it on every host first."
        )
    if not folder.exists():
        make_folder(folder)
    with as_owner(folder), locked(folder):
        schema.prepare(address)
        is_here = (folder / JOURNAL_FILE).exists()
        if to == "postgresql" or (to is None and is_here):
            if not is_here:
                raise ConnectorError(f"There is no journal in {folder} to move.")
            count = moving.move_in(folder, address)
            click.echo(
                f"The journal, with {count} jobs, is now in PostgreSQL. Start the agent on each host; "
                "the others need no move."
            )
        else:
            if not moving.has_state(address):
                raise ConnectorError("PostgreSQL holds no journal of this connector_name to move.")
            count = moving.move_out(folder, address)
            click.echo(
                f"The journal, with {count} jobs, is now in {folder}. "
                "Remove journal_url, journal_username and journal_password from connector.properties, "
                "and start the agent on this host alone. "
                "If it was meant to stay in PostgreSQL, run this command here again."
            )
