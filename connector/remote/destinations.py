"""Where files go: the platform's file handlers, or a folder."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from connector.model.errors import ConnectorError
from connector.model.results import ResultFile
from connector.net.deadline import time_left
from connector.net.http import HttpClient
from connector.remote.request_object import login_page, refusal_hint
from connector.remote.settings import PlatformSettings
from connector.results.spool import Spool
from connector.support.files import atomic_file, sync

_SILENCE_SECONDS = 120.0
_SLOWEST_BYTES_A_SECOND = 8 * 1024


class Refused(ConnectorError):
    """The destination will never take this file as it is."""


class Destination(Protocol):
    def send(self, handler: str, file: ResultFile) -> None:
        """Returns only once the whole file is acknowledged."""

    def test(self) -> None:
        """Gets as near to sending as it can without leaving a file."""


def upload_path(settings: PlatformSettings, handler: str, name: str) -> str:
    return settings.upload_path.replace("{handler}", handler).replace("{file}", name)


class FileHandlers:
    def __init__(self, settings: PlatformSettings, client: HttpClient, spool: Spool) -> None:
        self._settings, self._client, self._spool = settings, client, spool

    def test(self) -> None:
        # Any answer to a GET will do, unless it turns the certificate away.
        reply = self._client.get(f"{self._settings.destination}/", {}, 30)
        if reply.status != 403 and (hint := refusal_hint(reply)):
            raise reply.failure(hint)

    def send(self, handler: str, file: ResultFile) -> None:
        content_type, digest, head, tail = file.content_type, file.content.digest, b"", b""
        if self._settings.multipart:
            boundary = digest.hex()  # the same on every retry, and no file holds its own digest
            content_type = f"multipart/form-data; boundary={boundary}"
            head = (
                f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{file.name}"\r\n'
                f"Content-Type: {file.content_type}\r\n\r\n"
            ).encode()
            tail = f"\r\n--{boundary}--\r\n".encode()

        def body(check: Callable[[], object] = lambda: None) -> Iterator[bytes]:
            yield head
            for chunk in self._spool.chunks(file.content):
                check()
                yield chunk
            yield tail

        if head:
            whole = hashlib.sha256()
            for chunk in body():
                whole.update(chunk)
            digest = whole.digest()
        size = len(head) + file.content.size + len(tail)
        reply = self._client.post(
            f"{self._settings.destination}/{upload_path(self._settings, quote(handler), file.name)}",
            {
                "Content-Type": content_type,
                "Content-Length": str(size),
                "Content-Digest": f"sha-256=:{base64.b64encode(digest).decode()}:",
            },
            body(time_left) if file.content.key else b"".join(body()),
            _SILENCE_SECONDS + size / _SLOWEST_BYTES_A_SECOND,
            _SILENCE_SECONDS,
        )
        if reply.status in (413, 415, 422):
            raise Refused(str(reply.failure()))
        if not reply.ok:
            wrong_place = "Check file_handler_url, upload_path and the handler's name." * (reply.status < 429)
            raise reply.failure(refusal_hint(reply) or wrong_place)
        if reply.is_html:
            raise login_page(reply)


class Folder:
    def __init__(self, settings: PlatformSettings, spool: Spool) -> None:
        self._settings, self._spool, self._root = settings, spool, Path(settings.destination)

    def test(self) -> None:
        if not self._root.is_dir():
            raise ConnectorError(f"{self._root} is not a folder. Make it, or check file_handler_url.")

    def send(self, handler: str, file: ResultFile) -> None:
        path = self._root / upload_path(self._settings, handler, file.name)
        try:
            # The root is never made here: if it is a mount that has gone, files would be hidden under it.
            for folder in reversed(path.relative_to(self._root).parents[:-1]):
                if not (self._root / folder).is_dir():
                    (self._root / folder).mkdir(exist_ok=True)
                    sync((self._root / folder).parent)
            with atomic_file(path) as output:
                output.writelines(self._spool.chunks(file.content))
        except OSError as error:
            raise ConnectorError(
                f"Can't write in {self._root}: {error.strerror}. Check that the folder exists and, "
                "under systemd, that it is in the unit's ReadWritePaths."
            ) from None
