"""The group of commands, and the arguments and printing that they share."""

import functools
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from platform_stub.cli.client import connect
from platform_stub.errors import StubError
from platform_stub.times import parse_moment, system_clock

Command = Callable[..., None]
_STUB_EXTRA = ("aiohttp", "jinja2", "sqlalchemy", "tomli_w")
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


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StubError as error:
            raise click.ClickException(str(error)) from None
        except UnicodeEncodeError:
            raise click.UsageError("An argument is not valid UTF-8.") from None
        except ModuleNotFoundError as error:
            if error.name not in _STUB_EXTRA:
                raise
            raise click.ClickException(
                f"{error.name} is missing: install connector-agent with its `stub` extra."
            ) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="connector-agent")
def main() -> None:
    """A small platform for connectors to work against."""


def with_client(**how: bool) -> Callable[[Command], Command]:
    """Gives a command `--data`, and passes it a client of that folder's stub. `how` is for `connect`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def connected(data: Path, **arguments: Any) -> None:
            with connect(data, **how) as client:
                command(client, **arguments)

        return data_option(connected)

    return decorate


def moment(text: str) -> datetime:
    return parse_moment(text, system_clock())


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


def print_warnings(reply: dict[str, Any]) -> None:
    for warning in reply.pop("warnings", ()):
        click.echo(printable(warning), err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row and never wrapped, so that it can be searched."""
    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
