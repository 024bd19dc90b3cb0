import os
from contextlib import closing

import psycopg
import pytest

from tests.support.site import SmallDisk


class Gate:
    """A query that reads the table `name` runs until the test opens this."""

    def __init__(self, postgresql):
        self.name = f"gate_{os.urandom(4).hex()}"
        postgresql.execute(f"CREATE TABLE {self.name} AS SELECT 1 AS one")
        self._connection = psycopg.connect(postgresql.admin_url)
        self._connection.execute(f"LOCK TABLE {self.name}")

    def open(self):
        self._connection.close()


@pytest.fixture
def small_disk(site):
    """The site's state folder is on a disk of 100 MiB."""
    with closing(SmallDisk(site.state, megabytes=100)) as disk:
        yield disk
        site.close()


@pytest.fixture
def gate(postgresql):
    gate = Gate(postgresql)
    yield gate
    gate.open()


@pytest.fixture
def platform(site, web):
    """Points the site at a scripted platform. Files are acknowledged unless `answer` handles them."""

    def serve(poll, upload=lambda call: call.reply(204)):
        server = web(lambda call: poll(call) if call.command == "GET" else upload(call), tls=True)
        site.platform(
            service_url=f"{server.url}/odata",
            file_handler_url=f"{server.url}/files",
            ca_certificate=server.ca_file,
        )
        return server

    return serve
