"""systemd's notify protocol."""

import os
import socket
import time
from contextlib import suppress

from connector.model.errors import one_line


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        # Taken out of the environment, so that workers can't speak for us.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self.watchdog_every = (
            int(microseconds) / 3e6 if microseconds.isdecimal() and int(microseconds) else None
        )
        self._status = ""

    def send(self, *fields: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
                connection.settimeout(1)
                connection.sendto("\n".join(fields).encode(), self._address)

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self.send(f"STATUS={one_line(text, 300)}")

    def reloading(self) -> None:
        self.send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
