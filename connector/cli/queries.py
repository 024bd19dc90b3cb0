"""query and mark."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from connector.cli.options import config_option, json_option, pairs_argument, print_json, print_table


@contextmanager
def _progress(name: str, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda size: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        *(progress.SpinnerColumn(), progress.TextColumn("{task.description}", markup=False)),
        *(progress.FileSizeColumn(), progress.TransferSpeedColumn(), progress.TimeElapsedColumn()),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(name, total=None)
        yield lambda size: bar.advance(task, size)


@click.command()
@config_option
@click.argument("name")
@pairs_argument
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write here."
)
def query(config: Path, name: str, values: dict[str, Any], output: Path | None) -> None:
    """Run a query here, and write its result to standard output or a file.

    It needs no platform and changes no state. An incremental query runs from its start, or from
    since=VALUE. A folder's query lists the files that match.

    \b
    connector query readings day=2026-03-04 meters=M1,M2 -o readings.csv
    """
    from connector.admin.query import run_query
    from connector.support.files import output_file

    watched = sys.stderr.isatty() and (output is not None or not sys.stdout.isatty())
    with output_file(output) as file, _progress(name, watched) as advance:

        def write(data: bytes) -> None:
            file.write(data)
            advance(len(data))

        rows = run_query(config, name, values, write)
    if output or watched:
        click.echo(f"{rows} rows" + (f" in {output}" if output else ""), err=True)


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
