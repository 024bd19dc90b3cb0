"""Options and printing that several commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from connector.model.errors import InputError, one_line
from connector.model.parameter_text import Typed, without_repeats

config_option = click.option(
    "--config",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    envvar="CONNECTOR_CONFIG",
    default="/etc/connector",
    callback=lambda context, option, path: path.absolute(),
    metavar="DIR",
    help="The config folder. By default $CONNECTOR_CONFIG, then /etc/connector.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _pairs(context: click.Context, argument: click.Parameter, given: Sequence[str]) -> dict[str, Any]:
    if loose := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"{loose[0]!r} is not name=value.")
    try:
        return without_repeats(
            (name.strip(), Typed(text)) for name, text in (pair.split("=", 1) for pair in given)
        )
    except InputError as error:
        raise click.BadParameter(str(error)) from None


pairs_argument = click.argument("values", nargs=-1, metavar="[NAME=VALUE]...", callback=_pairs)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(name, overflow="fold") for name in headings),
        box=None,
        pad_edge=False,
        show_header=any(headings),
    )
    for row in rows:
        # As Text, so that brackets in someone's value aren't read as markup.
        table.add_row(*(Text("" if cell is None else one_line(str(cell), 2000)) for cell in row))
    # In a pipe nothing is wrapped, so that grep finds it.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
