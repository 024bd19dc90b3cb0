"""Runs `platform-stub`, in this process or as one of its own."""

import contextlib
import json
import subprocess
import sys

from click.testing import CliRunner

from platform_stub.cli import main


def run(data, *arguments, code=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--data", str(data)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@contextlib.contextmanager
def serving(data, *options):
    """Yields the process, what it printed, and its stub.json."""
    ports = ["--port", "0", "--connector-port", "0"]
    command = [sys.executable, "-m", "platform_stub", "serve", "--data", data, *ports, *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = "".join(process.stdout.readline() for _ in range(4))
            yield process, printed, json.loads((data / "stub.json").read_text())
        finally:
            process.kill()
