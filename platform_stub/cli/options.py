"""Arguments and printing that several commands share."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import click

from platform_stub.errors import Invalid
from platform_stub.times import parse_moment, system_clock

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="stub-data",
    envvar="PLATFORM_STUB_DATA",
    show_default=True,
    show_envvar=True,
    metavar="DIR",
    help="The stub's data folder.",
)
as_option = click.option(
    "--as", "user", default="admin", show_default=True, metavar="USER", help="Whose rights apply."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def moment(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return parse_moment(text, system_clock()) if text else None
    except Invalid as error:
        raise click.BadParameter(error.problem) from None


def pairs(arguments: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not (name and equals):
            raise click.UsageError(f"Expected name=value, got {argument!r}.")
        if name in values:
            raise click.UsageError(f"{name} is given twice. For a list, write {name}=a,b.")
        values[name] = value
    return values


def printable(value: object) -> str:
    """Text from connectors and users must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row and never wrapped, so that it can be searched."""
    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
