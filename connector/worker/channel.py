"""Messages between the agent and a worker."""

import pickle
import socket
from typing import Any


class Channel:
    """One end of a worker's socket. Both ends are our own code, so messages are pickled."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")

    def send(self, message: object) -> None:
        self.socket.sendall(pickle.dumps(message))

    def receive(self) -> Any:
        """The next message, or None once the other side is gone."""
        try:
            return pickle.load(self._reader)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def close(self) -> None:
        self._reader.close()
        self.socket.close()
