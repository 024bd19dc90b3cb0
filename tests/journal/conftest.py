import os

import pytest

from connector.journal.shared.address import JournalAddress
from connector.journal.shared.schema import prepare
from connector.support.secrets import Secret


@pytest.fixture
def address(postgresql):
    """A new and empty shared journal."""
    address = JournalAddress(Secret(postgresql.admin_url), None, None, 2, os.urandom(8).hex())
    prepare(address)
    return address
