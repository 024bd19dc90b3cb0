"""Calls a function in a process of its own.

Python never gives back the memory of an import. The parsers that read configuration and
certificates would double the size of the daemon, which needs them for a moment in a year.
"""

import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from connector.core.errors import ConnectorError

P = ParamSpec("P")
T = TypeVar("T")


def python_command(module: str) -> list[str]:
    # -P keeps the working directory off the import path.
    return [sys.executable, "-P", "-m", module]


def call_in_child(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    try:
        child = subprocess.run(
            python_command(__name__),
            input=pickle.dumps((function, arguments, keywords)),
            stdout=subprocess.PIPE,
            start_new_session=True,
            timeout=60,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise ConnectorError(f"A process that reads configuration failed: {error}") from None
    result = pickle.loads(child.stdout)
    if isinstance(result, ConnectorError):
        raise result
    return cast(T, result)


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the agent has been killed, end without a word
    try:
        function, arguments, keywords = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # a plug-in may print
    try:
        result = function(*arguments, **keywords)
    except ConnectorError as error:
        result = error
    pickle.dump(result, output)
    output.flush()


if __name__ == "__main__":
    _serve()
