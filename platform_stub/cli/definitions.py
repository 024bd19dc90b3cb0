"""`apply`, `export`, `endpoint` and `get`."""

import json
import sys
from pathlib import Path
from urllib.parse import quote

import click

from platform_stub.cli import options
from platform_stub.cli.client import Client
from platform_stub.cli.options import main, print_table, print_warnings, printable, with_client
from platform_stub.errors import StubError


@main.command()
@click.argument("file", type=options.existing_file, metavar="FILE.toml")
@with_client(may_create=True)
def apply(client: Client, file: Path) -> None:
    """Create or change the users, endpoints, API endpoints and tasks in a file. All of it, or none."""
    try:
        with file.open("rb") as content:
            report = client.send("POST", "/api/scenario", data=content).json()
    except StubError as error:
        raise StubError(f"{file}: {error}") from None
    for item in report:
        kind = item["section"].removesuffix("s").replace("api_", "API ")
        click.echo(printable(f"{item['outcome']:9}  {kind} {item['name']}"))
        print_warnings(item)
    if not report:
        click.echo(f"{file} defines nothing.")


@main.command()
@with_client()
def export(client: Client) -> None:
    """Print everything that `apply` loads, without secrets."""
    click.echo(client.send("GET", "/api/scenario").content, nl=False)


@main.command()
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@options.as_option
@options.json_option
@with_client(needs_running=True)
def get(client: Client, name: str, values: tuple[str, ...], user: str, as_json: bool) -> None:
    """Print an API endpoint's data as CSV."""
    query = options.pairs(values) | {"$format": "json" if as_json else "csv"}
    path, headers = f"/api/data/{quote(name, safe='')}", {"Act-As": quote(user, safe="@")}
    reply = client.send("GET", path, params=query, headers=headers, stream=True)
    sys.stdout.buffer.writelines(reply.iter_content(1 << 18))
    sys.stdout.buffer.flush()


@main.group()
def endpoint() -> None:
    """List, test and switch endpoints."""


@endpoint.command("list")
@options.json_option
@with_client()
def list_endpoints(client: Client, as_json: bool) -> None:
    """Show endpoints with both statuses."""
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
@with_client(needs_running=True)
def test(client: Client, path: str) -> None:
    """Try the connection from its workstation; exit 0 if it works."""
    outcome = client.call("POST", _action(path, "test"))
    if not outcome["passed"]:
        raise StubError(printable(f"{path} failed its test: {outcome['cause']}"))
    click.echo(f"{path} passed its test")


@endpoint.command()
@click.argument("path")
@with_client(needs_running=True)
def picklist(client: Client, path: str) -> None:
    """Show its tables, its models, or a connector's queries."""
    for choice in client.call("POST", _action(path, "picklist")):
        parameters = ", ".join(f"{item['name']}: {item['type']}" for item in choice["parameters"])
        click.echo(printable(f"{choice['name']} ({parameters})" if parameters else choice["name"]))


@endpoint.command()
@click.argument("path")
@with_client()
def online(client: Client, path: str) -> None:
    """Set it Online. Waiting runs go ahead once it is Available."""
    _switch(client, path, "online")


@endpoint.command()
@click.argument("path")
@with_client()
def offline(client: Client, path: str) -> None:
    """Set it Offline. Checks stop, and runs wait."""
    _switch(client, path, "offline")


def _switch(client: Client, path: str, status: str) -> None:
    changed = client.call("POST", _action(path, status))
    click.echo(f"{changed['path']} is {changed['status']}; actual status {changed['actual_status']}")


def _action(path: str, action: str) -> str:
    return f"/api/endpoints/{quote(path.strip('/'))}:{action}"
