"""A socket in the state folder. Connecting wakes the agent, which answers with how it is doing.

Commands make their changes in the journal, so they work the same whether or not the agent runs.
"""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from connector.model.errors import ConnectorError

_NAME = "agent.sock"


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have about a hundred bytes, so a long one goes through a descriptor."""
    if len(bytes(folder / _NAME)) < 100:
        yield str(folder / _NAME)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_NAME}"
    finally:
        os.close(descriptor)


def serve_control(folder: Path, answer: Callable[[], dict[str, Any]]) -> None:
    listener = socket.socket(socket.AF_UNIX)
    try:
        (folder / _NAME).unlink(missing_ok=True)
        with _address(folder) as address:
            listener.bind(address)
    except OSError as error:
        raise ConnectorError(
            f"Can't make a socket in {folder}: {error}. Put state_dir on a local disk."
        ) from None
    listener.listen()

    def serve() -> None:
        while True:
            with suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(5)
                connection.sendall(json.dumps(answer()).encode())

    threading.Thread(target=serve, name="control", daemon=True).start()


def ask_agent(folder: Path) -> dict[str, Any] | None:
    """None if no agent is running."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        try:
            with _address(folder) as address:
                connection.connect(address)
            with connection.makefile("rb") as reader:
                answer: dict[str, Any] = json.load(reader)
                return answer
        except (FileNotFoundError, ConnectionError, ValueError):
            return None
        except OSError as error:
            raise ConnectorError(f"The agent doesn't answer ({error}). See its log, or restart it.") from None
