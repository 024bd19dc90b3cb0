"""`apply`, `export`, `endpoint` and `get`."""

import json
import sys
from pathlib import Path
from urllib.parse import quote

import click

from platform_stub.cli.client import Client, connect
from platform_stub.cli.options import (
    as_option,
    data_option,
    existing_file,
    json_option,
    pairs,
    print_table,
    printable,
)
from platform_stub.errors import StubError


@click.command()
@click.argument("file", type=existing_file, metavar="FILE.toml")
@data_option
def apply(file: Path, data: Path) -> None:
    """Create or change the users, endpoints, API endpoints and tasks in a file. All of it, or none."""
    with connect(data, may_create=True) as client, file.open("rb") as content:
        try:
            report = client.send("POST", "/api/scenario", data=content).json()
        except StubError as error:
            raise StubError(f"{file}: {error}") from None
    for item in report:
        kind = item["section"].removesuffix("s").replace("api_", "API ")
        click.echo(printable(f"{item['outcome']:9}  {kind} {item['name']}"))
    if not report:
        click.echo(f"{file} defines nothing.")


@click.command()
@data_option
def export(data: Path) -> None:
    """Print everything that `apply` loads, without secrets."""
    with connect(data) as client:
        click.echo(client.send("GET", "/api/scenario").content, nl=False)


@click.command()
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@as_option
@json_option
@data_option
def get(name: str, values: tuple[str, ...], user: str, as_json: bool, data: Path) -> None:
    """Print an API endpoint's data as CSV."""
    query = pairs(values) | {"$format": "json" if as_json else "csv"}
    with connect(data, needs_running=True) as client:
        path, headers = f"/api/data/{quote(name, safe='')}", {"Act-As": quote(user, safe="@")}
        for piece in client.send("GET", path, params=query, headers=headers, stream=True).iter_content(
            1 << 18
        ):
            sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()


@click.group()
def endpoint() -> None:
    """List, test and switch endpoints."""


@endpoint.command("list")
@json_option
@data_option
def list_endpoints(as_json: bool, data: Path) -> None:
    """Show endpoints with both statuses."""
    with connect(data) as client:
        endpoints = client.call("GET", "/api/endpoints")
    if as_json:
        click.echo(json.dumps(endpoints, indent=2))
        return
    keys = ("path", "type", "workstation", "monitored_frequency", "status", "actual_status", "check_error")
    print_table(
        ("PATH", "TYPE", "WORKSTATION", "MONITORED", "STATUS", "ACTUAL STATUS", "CAUSE"),
        ([item.get(key, "-") for key in keys] for item in endpoints),
    )


@endpoint.command()
@click.argument("path")
@data_option
def test(path: str, data: Path) -> None:
    """Try the connection from its workstation; exit 0 if it works."""
    with connect(data, needs_running=True) as client:
        outcome = client.call("POST", _action(path, "test"))
    if not outcome["passed"]:
        raise StubError(printable(f"{path} failed its test: {outcome['cause']}"))
    click.echo(f"{path} passed its test")


@endpoint.command()
@click.argument("path")
@data_option
def picklist(path: str, data: Path) -> None:
    """Show its tables, its models, or a connector's queries."""
    with connect(data, needs_running=True) as client:
        for choice in client.call("POST", _action(path, "picklist")):
            parameters = ", ".join(f"{item['name']}: {item['type']}" for item in choice["parameters"])
            click.echo(printable(f"{choice['name']} ({parameters})" if parameters else choice["name"]))


@endpoint.command()
@click.argument("path")
@data_option
def online(path: str, data: Path) -> None:
    """Set it Online. Waiting runs go ahead once it is Available."""
    with connect(data) as client:
        _switch(client, path, "online")


@endpoint.command()
@click.argument("path")
@data_option
def offline(path: str, data: Path) -> None:
    """Set it Offline. Checks stop, and runs wait."""
    with connect(data) as client:
        _switch(client, path, "offline")


def _switch(client: Client, path: str, status: str) -> None:
    changed = client.call("POST", _action(path, status))
    click.echo(f"{changed['path']} is {changed['status']}; actual status {changed['actual_status']}")


def _action(path: str, action: str) -> str:
    return f"/api/endpoints/{quote(path.strip('/'))}:{action}"
