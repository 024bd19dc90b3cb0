"""Tables and JSON."""

import json
import sys
from collections.abc import Sequence

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from connector.model.errors import one_line


def print_json(value: object, on_one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if on_one_line else 2))


def table_text(rows: Sequence[Sequence[object]], headings: Sequence[str] = ()) -> str:
    """Without headings, it has two columns: a name and its value."""
    columns = [Column(name, overflow="fold") for name in headings or ("", "")]
    table = Table(*columns, box=None, pad_edge=False, show_header=bool(headings))
    for row in rows:
        # As Text, so that brackets in someone's value aren't read as markup.
        table.add_row(*(Text("" if cell is None else one_line(str(cell), 2000)) for cell in row))
    # In a pipe nothing is wrapped, so that grep finds it.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def print_table(rows: Sequence[Sequence[object]], headings: Sequence[str] = ()) -> None:
    click.echo(table_text(rows, headings))


def print_steps(steps: Sequence[str]) -> None:
    click.echo("\nNext:")
    for number, step in enumerate(steps, start=1):
        click.echo(f"  {number}. {step}")


def to_the_second(time: str) -> str:
    return f"{time[:19]}Z"
