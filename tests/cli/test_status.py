"""`connector status`."""

import pytest

from connector.cli import status_report
from connector.journal.shared.address import Host


@pytest.mark.parametrize(
    ("roles", "warns"),
    [("active lost", True), ("active lost standby", False), ("active stopped", False), ("active", False)],
)
def test_it_warns_when_a_lost_host_leaves_none_standing_by(run, monkeypatch, roles, warns):
    hosts = [Host(f"{role}-host", "/state", role, "0.2.0", "digest", 0, None) for role in roles.split()]
    monkeypatch.setattr(status_report, "shared_hosts", lambda agent: hosts)
    run("resume")  # makes a journal
    printed = run("status", fails=True)
    assert ("No host stands by. Start the agent again on lost-host." in printed) == warns
