"""init, check, adopt and completion."""

import sys
from pathlib import Path

import click

from connector.cli.options import config_option


@click.command()
@config_option
@click.option("--systemd", is_flag=True, help="Also write the unit and make its user. Needs root.")
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default="/",
    metavar="DIR",
    help="With --systemd, put everything under DIR, as when building an image.",
)
def init(config: Path, systemd: bool, root: Path) -> None:
    """Write a commented config folder. Never overwrites."""
    from connector.admin.init import initialise

    for line in initialise(config, root.absolute() if systemd else None):
        click.echo(line)


@click.command()
@config_option
@click.option("--offline", is_flag=True, help="Check the files only, and connect to nothing.")
def check(config: Path, offline: bool) -> None:
    """Try what the service will do, step by step, and say how to mend what fails.

    It sends no file, runs no query and takes no request. Exits 78 for a fault in the files, and 1 for any
    other.
    """
    from connector.admin.check import run_checks
    from connector.admin.findings import Level

    colours = {Level.OK: "green", Level.NOTE: "yellow", Level.FAILED: "red", Level.INVALID: "red"}
    levels = []
    for finding in run_checks(config, offline):
        word = "FAIL" if finding.level >= Level.FAILED else finding.level.name.lower()
        click.echo(f"{click.style(f'{word:<4}', fg=colours[finding.level])}  {finding}")
        levels.append(finding.level)
    failures = sum(level >= Level.FAILED for level in levels)
    click.echo(f"\nProblems found: {failures}." if failures else "\nNo problems found.")
    sys.exit(78 if Level.INVALID in levels else int(failures > 0))


@click.command()
@config_option
def adopt(config: Path) -> None:
    """Keep the state folder after a change of service_url or connector_name.

    Only for the same platform under a new address or name: unsent files go to the new address, and its
    request Ids are taken to be the same requests.
    """
    from connector.admin.operations import adopt_state

    click.echo(adopt_state(config))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    connector completion bash > /etc/bash_completion.d/connector
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "connector", "_CONNECTOR_COMPLETE", f"{shell}_source")
