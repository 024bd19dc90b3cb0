"""urllib3's connections, made to keep a deadline, pass over interim replies and say what they sent."""

import http.client
import io
import socket
import ssl
from contextlib import suppress
from typing import Any

from urllib3.connection import HTTPConnection, HTTPSConnection

from connector.net.deadline import time_left
from connector.net.delivery import Patience, current_delivery, has_hung_up

_PIECE_BYTES = 256 * 1024
_SMALL_REQUEST_BYTES = 64 * 1024
_LAST_LOOK_SECONDS = 0.01


def _shorten_timeout(sock: socket.socket) -> None:
    left = time_left()
    timeout = sock.gettimeout()
    if timeout is None or left < timeout:
        sock.settimeout(left)


class _Reader(io.RawIOBase):
    """Reads from a socket until the deadline."""

    def __init__(self, sock: socket.socket, raw: Any) -> None:
        self._sock = sock
        self._raw = raw  # keeps the socket open for as long as the reply is being read
        self.patience: Patience | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        _shorten_timeout(self._sock)
        patience, self.patience = self.patience, None
        if patience and patience.seconds < time_left():
            with suppress(TimeoutError):
                return self._read_within(patience.seconds, buffer)
            if not patience.is_alive():
                return self._read_within(_LAST_LOOK_SECONDS, buffer)  # it may have come while we asked
            _shorten_timeout(self._sock)
        return self._sock.recv_into(buffer)

    def _read_within(self, seconds: float, buffer: Any) -> int:
        usual = self._sock.gettimeout()
        self._sock.settimeout(seconds)
        try:
            return self._sock.recv_into(buffer)
        finally:
            self._sock.settimeout(usual)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    """The final reply to a request."""

    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        self._reader = _Reader(sock, self.fp.detach())
        self.fp = io.BufferedReader(self._reader)

    def begin(self) -> None:
        self._reader.patience = current_delivery().patience
        # http.client passes over 100 alone, and would take 102 or 103 for the answer.
        super().begin()
        while 102 <= self.status < 200:
            self.headers = None  # type: ignore[assignment]  # or begin() thinks that its work is done
            super().begin()


class PlainConnection(HTTPConnection):
    """A connection that records each request in the current `Delivery`."""

    response_class = _Response
    _bytes_sent = 0
    _watched_before = False

    def connect(self) -> None:
        self._watched_before = False
        super().connect()

    def request(self, *arguments: Any, **keywords: Any) -> None:
        delivery = current_delivery()
        self._bytes_sent = 0
        try:
            super().request(*arguments, **keywords)
        except ssl.SSLEOFError as error:
            # A server may answer 413 and hang up mid-upload. urllib3 reads on only after a broken pipe.
            raise BrokenPipeError from error
        delivery.sent_whole = True
        if delivery.wants_proof:
            # Waiting for a reset after each of many small files would slow a backlog. A connection
            # that has outlived one upload has shown that its server doesn't answer and hang up.
            is_routine = self._watched_before and self._bytes_sent <= _SMALL_REQUEST_BYTES
            delivery.watch(self.sock, wait_for_reset=not is_routine)
            self._watched_before = True

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        whole = memoryview(data)
        for start in range(0, len(whole), _PIECE_BYTES):
            # A server that has hung up may still drain what we write, only to throw it away.
            if self._bytes_sent and has_hung_up(self.sock):
                raise BrokenPipeError
            _shorten_timeout(self.sock)
            piece = whole[start : start + _PIECE_BYTES]
            self.sock.sendall(piece)
            self._bytes_sent += len(piece)


class TlsConnection(PlainConnection, HTTPSConnection):
    """The same over TLS."""
