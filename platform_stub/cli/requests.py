"""`register`, `request`, `cancel`, `close`, `delete` and `fault`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from cryptography.hazmat.primitives.serialization import Encoding

from connector.model.errors import InputError
from connector.model.units import parse_size
from platform_stub.cli import options
from platform_stub.cli.client import Client, connect
from platform_stub.cli.options import main, print_warnings, printable, with_client
from platform_stub.connectors.certificates import read_certificate
from platform_stub.errors import Invalid, StubError
from platform_stub.requests import sheet
from platform_stub.requests.queue import DEFAULT_CONNECTOR, FINAL, NewRequest, check_connector_name
from platform_stub.times import parse_span, stamp, system_clock

# The name is checked here, since the JSON API takes an empty one for the default.
_connector_option = click.option(
    "--connector", type=check_connector_name, default=DEFAULT_CONNECTOR, show_default=True, metavar="NAME"
)
_id_argument = click.argument("request_id", metavar="ID", type=click.IntRange(1))


@main.command()
@click.argument("cert", type=options.existing_file)
@_connector_option
@options.data_option
def register(cert: Path, connector: str, data: Path) -> None:
    """Register a client certificate (PEM or DER) for a connector."""
    certificate = read_certificate(cert.read_bytes())
    body = {"certificate": certificate.public_bytes(Encoding.PEM).decode(), "connector": connector}
    with connect(data, may_create=True) as client:
        entry = client.call("POST", "/api/certificates", body)
    click.echo(printable(f"Registered {entry['subject']} as {', '.join(entry['connectors'])}"))
    click.echo(f"SHA-256 {entry['fingerprint']}, expires {entry['expires_at'][:10]}")
    if certificate.not_valid_after_utc < system_clock():
        click.echo("It has expired, so connections with it will be refused.", err=True)


@main.command()
@click.argument("arguments", nargs=-1, metavar="QUERY [NAME=VALUE]...")
@_connector_option
@click.option("--at", type=options.moment, metavar="TIME", help="ISO 8601, by default in UTC, or like +10m.")
@click.option("--from", "file", type=options.existing_file, metavar="FILE.csv", help="One request a row.")
@click.option("--wait", is_flag=True, help="Print the final status; exit 0 on Success.")
@options.data_option
def request(
    arguments: tuple[str, ...], connector: str, at: datetime | None, file: Path | None, wait: bool, data: Path
) -> None:
    """Queue a request, and print its Id.

    The file's columns are query, at, connector, and either parameters or a column for each
    parameter. What the command gives fills in for what a row leaves out.
    """
    query = arguments[0] if arguments and "=" not in arguments[0] else ""
    if not (query or file):
        raise click.UsageError("Name a query, or give --from FILE.csv.")
    given = NewRequest(query, options.pairs(arguments[1:] if query else arguments), at, connector)
    new = _read(file, given) if file else [given]
    items = [{**vars(item), "at": item.at and stamp(item.at)} for item in new]
    with connect(data, needs_running=wait) as client:
        ids = client.call("POST", "/api/requests", {"requests": items})["ids"]
        click.echo(
            f"Queued request {ids[0]}"
            if len(ids) == 1
            else f"Queued {len(ids)} requests, {ids[0]} to {ids[-1]}"
        )
        certificates = client.call("GET", "/api/certificates")
        registered = {name for entry in certificates for name in entry["connectors"]}
        for name in sorted({item.connector for item in new} - registered):
            click.echo(
                f"No certificate is registered for {name!r} yet; see `platform-stub register`.", err=True
            )
        succeeded = True
        for request_id in ids if wait else ():
            ended = client.outcome(f"/api/requests/{request_id}")
            click.echo(printable(f"{request_id} {ended['status']}: {ended['message']}"))
            succeeded &= ended["status"] == "Success"
    if not succeeded:
        raise SystemExit(1)


def _read(file: Path, defaults: NewRequest) -> list[NewRequest]:
    try:
        with file.open("rb") as stream:
            return sheet.read_sheet(stream.read(sheet.MAX_SIZE + 1), defaults)
    except Invalid as error:
        raise StubError(f"{file}: {str(error).rstrip('.')}. Nothing was queued.") from None


@main.command()
@_id_argument
@with_client()
def cancel(client: Client, request_id: int) -> None:
    """Ask the connector to cancel an open request."""
    client.call("PATCH", f"/odata/ConnectorRequests({request_id})", {"Status": "Cancelling"})
    click.echo(f"Request {request_id} is Cancelling")


@main.command()
@_id_argument
@click.option("--status", type=click.Choice(FINAL), default="Cancelled", show_default=True)
@with_client()
def close(client: Client, request_id: int, status: str) -> None:
    """End a request, with no word to its connector."""
    client.call("POST", f"/api/requests/{request_id}/close", {"status": status})
    click.echo(f"Request {request_id} is {status}")


@main.command()
@_id_argument
@with_client()
def delete(client: Client, request_id: int) -> None:
    """Remove a request, with no word to its connector."""
    client.call("DELETE", f"/api/requests/{request_id}")
    click.echo(f"Deleted request {request_id}")


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return parse_span(text).total_seconds()


def _bytes(text: str) -> int:
    try:
        return int(text) if text.isdecimal() else parse_size(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


@main.command()
@click.option("--import-lag", type=_seconds, metavar="TIME", help="Delay the import of statuses.")
@click.option("--error", type=int, metavar="STATUS", help="Answer with this HTTP status; 0 stops it.")
@click.option("--retry-after", type=_seconds, metavar="TIME", help="Add Retry-After to those errors.")
@click.option("--login-page/--no-login-page", default=None, help="Answer 200 with an HTML page.")
@click.option("--drop-reply/--no-drop-reply", default=None, help="Store the file, then hang up.")
@click.option("--slow", type=_seconds, metavar="TIME", help="Wait before answering; 0 stops it.")
@click.option("--max-upload", type=_bytes, metavar="SIZE", help="Answer 413 to larger files; 0 stops it.")
@click.option("--refuse-name", metavar="TEXT", help="Answer 400 to files so named; '' stops it.")
@click.option("--on", metavar="WHAT", help="What those above hit: all, polls, sweeps, files or a handler.")
@click.option("--rate", type=float, metavar="0..1", help="How often they hit.")
@click.option("--seed", type=int, help="Make the hits repeatable.")
@click.option("--repeat-conflict/--no-repeat-conflict", default=None, help="Answer 409 to a repeated file.")
@click.option("--strict-status/--no-strict-status", default=None, help="Refuse statuses of unknown requests.")
@click.option("--stale-rows", type=float, metavar="0..1", help="The share of polls that miss the last edit.")
@click.option("--page-size", type=int, metavar="ROWS", help="Rows in a page of a poll.")
@click.option("--dialect", type=click.Choice(["v2", "v4"], case_sensitive=False), help="The form of replies.")
@click.option("--field", "fields", multiple=True, metavar="FIELD=NAME", help="Rename a field of the object.")
@click.option("--object-name", metavar="NAME", help="Rename the request object.")
@click.option("--clear", is_flag=True, help="Switch everything off first.")
@options.data_option
def fault(data: Path, clear: bool, fields: tuple[str, ...], **given: Any) -> None:
    """Switch faults on and off, and print those that are on. Calls add up."""
    switches = {name: value for name, value in given.items() if value is not None}
    if fields:
        switches["fields"] = options.pairs(fields)
    with connect(data, needs_running=True) as client:
        if clear:
            client.call("DELETE", "/api/faults")
        # Sent as text, so that the stub is the one to refuse nan.
        state = client.send("PATCH", "/api/faults", data=json.dumps(switches)).json()
    print_warnings(state)
    if not state:
        click.echo("No faults are on.")
    for rule in state.pop("rules", ()):
        click.echo(f"{rule['kind']} = {json.dumps(rule['value'])} on {rule['on']}, rate {rule['rate']:g}")
        if rule["kind"] == "error" and rule["retry_after"] is not None:
            click.echo(f"  with Retry-After of {rule['retry_after']:g} s")
    for name, value in state.items():
        click.echo(f"{name} = {json.dumps(value)}")
