"""Commands of this release, while an agent of an older one still runs."""

import shutil
from pathlib import Path

import pytest

from connector.journal.folder import locked
from connector.journal.sqlite import needs_upgrade

OLD_STATE = Path(__file__).parents[1] / "journal/fixtures/journal-1.zip"


@pytest.mark.parametrize("command", ["status", "history", "pause", "mark show", "retry 3", "adopt", "reload"])
def test_its_journal_is_not_upgraded_until_it_has_stopped(desk, run, command):
    shutil.unpack_archive(OLD_STATE, desk.state)
    with locked(desk.state):  # as that agent does
        assert "The agent that runs is of an older release" in run(*command.split(), fails=True)
    assert needs_upgrade(desk.state / "journal.db")
    run("history")
    assert not needs_upgrade(desk.state / "journal.db")
