"""Runs `connector` commands in forked processes. Most of a fresh one's time would go into its imports."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from connector.cli.main import main

_COMMANDS = ("cert", "check", "history", "init", "mark", "query", "reload", "status")
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["sqlglot", *(f"connector.cli.{name}" for name in _COMMANDS)])


def _be_the_command(arguments, environment, folder):
    for descriptor, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["connector", *arguments]
    main()


def run_forked(arguments, seconds):
    """The exit code, and what the command printed on its standard output and then its standard error."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        process = _FORKS.Process(target=_be_the_command, args=(arguments, dict(os.environ), folder))
        process.start()
        process.join(seconds)
        if process.exitcode is None:
            process.kill()
            raise TimeoutError(f"connector {arguments[0]} didn't end")
        return process.exitcode, (folder / "out").read_bytes() + (folder / "err").read_bytes()
