"""cert show, request and export."""

import time
from pathlib import Path

import click

from connector.cli.options import config_option, print_table
from connector.model.times import format_time


@click.group()
def cert() -> None:
    """Make, inspect and export the client certificate."""


@cert.command()
@config_option
def show(config: Path) -> None:
    """Print the certificate's name, fingerprint and expiry."""
    from connector.admin.certificates import current_certificate

    certificate = current_certificate(config)
    rows = [
        ("Subject", certificate.subject),
        ("Issuer", certificate.issuer),
        ("SHA-256", certificate.fingerprint),
        ("Valid from", format_time(certificate.not_before)),
        ("Expires", f"{format_time(certificate.not_after)} ({certificate.days_left(time.time()):.0f} days)"),
    ]
    print_table(("", ""), rows)
    if warning := certificate.expiry_warning(time.time()):
        click.echo(warning, err=True)


@cert.command()
@config_option
def export(config: Path) -> None:
    """Print the public chain as PEM, to register with the platform."""
    from connector.admin.certificates import current_certificate

    click.echo(current_certificate(config).chain, nl=False)


@cert.command()
@config_option
@click.option("--subject", required=True, metavar="DN", help="Like 'CN=plant-north,O=Example Ltd'.")
@click.option("--self-signed", is_flag=True, help="Make a certificate, not a signing request.")
@click.option("--days", type=click.IntRange(1, 36500), default=825, show_default=True, help="Its lifetime.")
def request(config: Path, subject: str, self_signed: bool, days: int) -> None:
    """Make a new key, with a signing request or a self-signed certificate.

    A key that is in use is never replaced: the new files then get .new at the end of their names.
    """
    from connector.admin.certificates import request_certificate

    for line in request_certificate(config, subject, days if self_signed else None):
        click.echo(line)
