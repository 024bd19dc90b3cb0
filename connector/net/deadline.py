"""A limit on a whole HTTP exchange.

A socket's time-out starts afresh with every byte, so a peer that drips never meets it. These
connections shorten the time-out before each read to what is left of the deadline.
"""

import http.client
import io
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from urllib3.connection import HTTPConnection, HTTPSConnection

_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def time_left() -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise TimeoutError("the deadline has passed")
    return left


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, raw: Any) -> None:
        self._sock, self._raw, self._silence = sock, raw, sock.gettimeout()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := time_left()) < (self._silence or float("inf")):
            self._sock.settimeout(left)
        count: int = self._raw.readinto(buffer)
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        self.fp = io.BufferedReader(_Reader(sock, self.fp.detach()))


class PlainConnection(HTTPConnection):
    response_class = _Response


class TlsConnection(HTTPSConnection):
    response_class = _Response

    def request(self, *arguments: Any, **keywords: Any) -> None:
        try:
            super().request(*arguments, **keywords)
        except ssl.SSLEOFError as error:
            # A server may answer 413 and hang up mid-upload. urllib3 reads on only after a broken pipe.
            raise BrokenPipeError from error
