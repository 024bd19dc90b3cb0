"""A socket in the state folder. A command sends a line of JSON, and the agent answers with one.

Commands make their changes in the journal, so they work the same whether or not the agent runs.
An empty message then wakes the agent, which answers with how it is doing.
"""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from connector.journal.database import JournalUnavailable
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


def serve_control(folder: Path, answer: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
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
            with suppress(OSError, ValueError, JournalUnavailable), listener.accept()[0] as connection:
                connection.settimeout(5)
                with connection.makefile("rb") as reader:
                    message = json.loads(reader.readline())
                connection.sendall(json.dumps(answer(message)).encode())

    threading.Thread(target=serve, name="control", daemon=True).start()


def ask_agent(folder: Path, **message: object) -> dict[str, Any] | None:
    """None if no agent is running."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60 if message else 10)
        try:
            with _address(folder) as address:
                connection.connect(address)
            with suppress(BrokenPipeError):  # its answer may still be there to read
                connection.sendall(json.dumps(message).encode() + b"\n")
            with connection.makefile("rb") as reader:
                answer: dict[str, Any] = json.load(reader)
                return answer
        except (FileNotFoundError, ConnectionError, ValueError):
            return None
        except OSError as error:
            raise ConnectorError(f"The agent doesn't answer ({error}). See its log, or restart it.") from None
