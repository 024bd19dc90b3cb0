"""Messages between the agent and a worker."""

import pickle
import socket
from typing import Any


class Channel:
    """One end of a worker's socket. Both ends are our own code, so messages are pickled.

    A message is a frozen dataclass. Fields that are the very objects of the last one aren't sent again,
    which under a backlog spares each job its query and its source.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")
        self._sent: dict[str, object] = {}
        self._received: dict[str, object] = {}

    def send(self, message: object) -> None:
        fields = vars(message)
        changed = {
            name: value
            for name, value in fields.items()
            if name not in self._sent or self._sent[name] is not value
        }
        self.socket.sendall(pickle.dumps((type(message), list(fields), changed)))
        self._sent = fields

    def receive(self) -> Any:
        """The next message, or None once the other side is gone."""
        try:
            kind, names, changed = pickle.load(self._reader)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        known = self._received | changed
        self._received = {name: known[name] for name in names}
        return kind(**self._received)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()
