"""`connector adopt`."""

from pathlib import Path

import click

from connector.cli.options import config_option
from connector.cli.state import open_journal, shared_hosts
from connector.config.load import load_agent, load_platform
from connector.daemon.control import ask_agent
from connector.model.errors import ConnectorError


@click.command()
@config_option
def adopt(config: Path) -> None:
    """Keep the state folder after a change of service_url or connector_name.

    Only for the same platform under a new address or name: unsent files go to the new address, and its
    request Ids are taken to be the same requests.
    """
    platform, agent = load_platform(config), load_agent(config)
    with open_journal(agent) as journal:
        if running := ask_agent(agent.state_dir):
            raise ConnectorError(f"The agent is running (process id {running['pid']}). Stop it first.")
        if any(host.role == "active" for host in shared_hosts(agent)):
            raise ConnectorError("The agent is running on another host. Stop it there first.")
        journal.set_owner(platform.service_url, platform.connector_name)
    click.echo(
        f"{agent.state_dir} now belongs to connector {platform.connector_name} at {platform.service_url}."
    )
