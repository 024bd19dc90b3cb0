"""query and mark."""

from pathlib import Path
from typing import Any

import click

from connector.cli.options import config_option, json_option, pairs_argument, print_json, print_table


@click.group()
def mark() -> None:
    """Read or rewind the position of incremental queries."""


@mark.command()
@config_option
@json_option
def show(config: Path, as_json: bool) -> None:
    """Print each position."""
    from connector.admin.operations import list_marks

    marks = list_marks(config)
    if as_json:
        print_json(marks)
    elif marks:
        print_table(("Query", "Parameters", "Position"), [list(row.values()) for row in marks])
    else:
        click.echo("No incremental query has delivered any rows yet.")


@mark.command("set", context_settings={"ignore_unknown_options": True})
@config_option
@click.argument("name", metavar="QUERY")
@click.argument("position", metavar="VALUE")
@pairs_argument
def set_mark(config: Path, name: str, position: str, values: dict[str, Any]) -> None:
    """Make the next run send every row from VALUE on.

    It applies to all of the query's parameter sets, unless NAME=VALUE pairs pick one. For a folder's query,
    the VALUE `start` sends every file again.
    """
    from connector.admin.operations import rewind

    click.echo(rewind(config, name, position, values))
