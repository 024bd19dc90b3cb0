"""`connector query`."""

import os
import pty
import subprocess

from tests.support.site import COUNT_TO, ENDLESS


def test_query_writes_a_whole_file_or_none(desk):
    desk.query("slow", ENDLESS, timeout="200ms")
    output = desk.folder / "out.csv"
    assert desk.cli("query", "echo", "n=1", "-o", output) == f"1 rows in {output}\n"
    assert "timed out" in desk.cli("query", "slow", "-o", output, expect=1)
    assert "parameter n (integer) is missing" in desk.cli("query", "echo", "-o", output, expect=1)
    assert "not name=value" in desk.cli("query", "echo", "1", expect=2)
    assert output.read_text() == "n\n1\n"


def test_query_shows_progress_on_a_terminal(desk):
    desk.query("count", COUNT_TO, param__n="integer")
    ours, theirs = pty.openpty()
    command = desk.command("query", "count", "n=100000")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    assert done.stdout.endswith(b"\n100000\n") and b"588.9 kB" in os.read(ours, 65536)
