"""`serve`, and the commands that let people in."""

import asyncio
import contextlib
import logging
import os
import signal
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from platform_stub.cli.client import connect
from platform_stub.cli.options import as_option, data_option
from platform_stub.times import parse_span

_PORT = click.IntRange(0, 65535)


@click.command()
@data_option
@click.option("--port", type=_PORT, default=8080, show_default=True, help="For people; 0 takes any free one.")
@click.option("--connector-port", type=_PORT, default=8443, show_default=True, help="For connectors.")
@click.option("--host", default="127.0.0.1", show_default=True, help="For people; HTTPS unless on loopback.")
@click.option("--connector-host", default="127.0.0.1", show_default=True, help="For connectors.")
@click.option("--hold", is_flag=True, help="Offer held polls, which most platforms can't.")
@click.option(
    "--check-timeout", default="2m", show_default=True, help="How long a connector has to answer a check."
)
@click.option(
    "--smtp", metavar="URL", help="Send error emails through smtp://[USER@]HOST[:PORT] or smtps://…."
)
@click.option("--mail-from", default="platform-stub@localhost", show_default=True, help="Their sender.")
def serve(data: Path, check_timeout: str, smtp: str | None, mail_from: str, **settings: Any) -> None:
    """Run the stub until it is interrupted.

    The SMTP user's password comes from $PLATFORM_STUB_SMTP_PASSWORD.
    """
    from platform_stub import server
    from platform_stub.platform import Platform
    from platform_stub.tasks.mail import SmtpServer

    def announce(address: server.Address) -> None:
        click.echo(f"service_url       {address.service_url}")
        click.echo(f"file_handler_url  {address.file_handler_url}")
        click.echo(f"ca_certificate    {address.ca_file}")
        click.echo(f"console           {address.console_url}")
        if password := platform.users.first_admin_password():
            click.echo(f"admin password    {password}  (shown this once)")

    async def run() -> None:
        serving = asyncio.create_task(server.serve(platform, server.Settings(**settings), announce))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await serving

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    mail = (
        SmtpServer.parse(smtp, os.environ.get("PLATFORM_STUB_SMTP_PASSWORD", ""), mail_from) if smtp else None
    )
    patience = parse_span(check_timeout, "--check-timeout")
    with contextlib.closing(Platform(data, smtp=mail, check_timeout=patience)) as platform:
        asyncio.run(run())


@click.command()
@data_option
@as_option
def login(data: Path, user: str) -> None:
    """Print a link that logs in to the console, good for 12 hours."""
    with connect(data, needs_running=True) as client:
        click.echo(
            client.console_url + client.call("POST", f"/api/users/{quote(user, safe='')}/login-link")["path"]
        )


@click.command()
@data_option
@as_option
@click.option("--label", default="command line", help="What the token is for.")
def token(data: Path, user: str, label: str) -> None:
    """Print a new token for the JSON API."""
    with connect(data) as client:
        click.echo(
            client.call("POST", f"/api/users/{quote(user, safe='')}/tokens", {"label": label})["token"]
        )
