"""The least that an agent needs of a platform. It stores nothing, so it answers faster than the stub."""

import csv
import io
import json
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

from tests.support.web import issue

_CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n"
_LISTED = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"


class _Connection(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            while request_line := self.rfile.readline():
                body = self.rfile.read(self._content_length())
                if request_line.startswith(b"GET"):
                    listing = self.server.listing(request_line.decode())
                    self.wfile.write(_LISTED % (len(listing), listing))
                    continue
                if body.startswith(b"RequestId,"):
                    self.server.take_statuses(body.decode())
                self.wfile.write(_CREATED)

    def _content_length(self) -> int:
        length = 0
        while header := self.rfile.readline().strip():
            if header.lower().startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        return length


class MinimalPlatform(ThreadingTCPServer):
    """Serves mutual TLS on loopback. Use it in a `with` block."""

    daemon_threads = True

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        folder.mkdir()
        authority = issue("authority", authority=True)
        self.ca_file = authority.save(folder, "authority")[0]
        self.identity = issue("client", by=authority).save(folder, "client")
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca_file)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(*issue("server", by=authority).save(folder, "server"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self._changed = threading.Condition()
        self._open: dict[int, str] = {}  # the status of each request that hasn't succeeded
        self._last_id = 0
        self._listed_at: float | None = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def backlog_rate(self, count: int) -> float:
        """Requests a second, from the poll that first lists them to the last Success."""
        with self._changed:
            self._open = dict.fromkeys(range(self._last_id + 1, self._last_id + count + 1), "Queued")
            self._last_id += count
            self._listed_at = None
            if not self._changed.wait_for(lambda: not self._open, timeout=900):
                raise TimeoutError(f"{len(self._open)} requests have not succeeded")
            return count / (time.perf_counter() - self._listed_at)

    def listing(self, request_line: str) -> bytes:
        """The open requests whose status the filter names."""
        with self._changed:
            rows = [_row(number, status) for number, status in self._open.items() if status in request_line]
            if rows and self._listed_at is None:
                self._listed_at = time.perf_counter()
        return json.dumps({"value": rows}).encode()

    def take_statuses(self, text: str) -> None:
        with self._changed:
            for row in csv.DictReader(io.StringIO(text)):
                if row["Status"] == "Success":
                    self._open.pop(int(row["RequestId"]), None)
                else:
                    self._open[int(row["RequestId"])] = row["Status"]
            if not self._open:
                self._changed.notify()


def _row(number: int, status: str) -> dict[str, object]:
    return {
        "Id": number,
        "ConnectorName": "connector",
        "QueryName": "echo",
        "ExecutionDateTime": None,
        "Parameters": f"n={number}",
        "Status": status,
    }
