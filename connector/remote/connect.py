"""Builds the clients for a platform."""

from pathlib import Path

from connector.net.http import HttpClient
from connector.net.tls import Identity
from connector.remote.destinations import Destination, FileHandlers, Folder
from connector.remote.settings import PlatformSettings
from connector.results.spool import Spool
from connector.support.extras import needing


def platform_client(settings: PlatformSettings, identity: Identity) -> HttpClient:
    return HttpClient(identity.context, settings.proxy, has_certificate=True)


def open_destination(settings: PlatformSettings, client: HttpClient, spool: Spool) -> Destination:
    if isinstance(settings.destination, Path):
        return Folder(settings, spool)
    if settings.destination.startswith("s3://"):
        with needing("s3"):
            from connector.remote.s3 import Bucket
        return Bucket(settings, spool)
    return FileHandlers(settings, client, spool)
