"""Where results wait until the platform has them."""

import hashlib
import io
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from connector.model.content import Content
from connector.model.errors import ConnectorError
from connector.model.failures import HostTrouble
from connector.results.background import BackgroundWriter
from connector.support.files import start_syncing, sync

JOURNAL_RESERVE = 64 * 1024 * 1024
# A result this small goes into the journal's own commit, which saves two syncs.
INLINE_LIMIT = 32 * 1024
_CHECK_ROOM_EVERY = 4 * 1024 * 1024
_LARGE_WRITE = 512 * 1024


class DiskFull(HostTrouble):
    """Only the room that is kept for the journal is left."""


def require_room(folder: Path, size: int = 0) -> None:
    if shutil.disk_usage(folder).free - size < JOURNAL_RESERVE:
        raise DiskFull(
            "the disk that holds the agent's state is full, but for 64 MiB kept for the journal. "
            "Free some space, or ask for fewer rows."
        )


@dataclass(frozen=True)
class Spool:
    """The folder of saved files, each under a key that the journal knows."""

    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / key

    def holds(self, content: Content) -> bool:
        """False only if the file is surely gone or cut short."""
        try:
            return content.key is None or self.path(content.key).stat().st_size == content.size
        except FileNotFoundError:
            return False
        except OSError:
            return True  # it may be there, and reading it gives the cause

    def open(self, content: Content) -> BinaryIO:
        if content.key is None:
            return io.BytesIO(content.inline or b"")
        return self.path(content.key).open("rb", buffering=0)

    def location(self, key: str) -> str | None:
        """Where an operator finds the file, if anywhere."""
        return str(self.path(key))

    def chunks(self, content: Content) -> Iterator[bytes]:
        if content.key is None:
            yield content.inline or b""
            return
        try:
            with self.path(content.key).open("rb", buffering=0) as file:
                while chunk := file.read(256 * 1024):
                    yield chunk
        except OSError as error:
            raise ConnectorError(f"{self.path(content.key)} can't be read: {error.strerror}.") from None

    def remove(self, keys: Iterable[str | None]) -> None:
        for key in filter(None, keys):
            with suppress(OSError):  # the next start removes whatever the journal doesn't name
                self.path(key).unlink()

    def remove_attempt(self, attempt_key: str) -> None:
        """Its files all start with its key, so this also finds what a killed worker left."""
        self.remove([path.name for path in self.folder.glob(f"{attempt_key}*")])

    def keys(self) -> Collection[str]:
        return [path.name for path in self.folder.iterdir()]


class SpoolWriter:
    """Collects one file. Unless it is saved, nothing is left behind."""

    def __init__(self, spool: Spool, key: str, inline_limit: int = INLINE_LIMIT) -> None:
        self._spool = spool
        self._key = key
        self._inline_limit = inline_limit
        self._hash = hashlib.sha256()
        self._head = b""  # all of it, while it is small enough to go inline
        self._file: BinaryIO | None = None
        self._background = BackgroundWriter(self._store)
        self._room_until = 0
        self.size = 0

    def __enter__(self) -> "SpoolWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()

    @property
    def _partial(self) -> Path:
        return self._spool.path(f"{self._key}.partial")

    @property
    def digest(self) -> bytes:
        self._background.flush()
        return self._hash.digest()

    def write(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if self.size > max(self._inline_limit, self._room_until):
            require_room(self._spool.folder, len(data))
            self._room_until = self.size + _CHECK_ROOM_EVERY
        self._background.write(data)

    def _store(self, data: bytes) -> None:
        self._hash.update(data)
        if self._file is None and len(self._head) + len(data) <= self._inline_limit:
            self._head += data
            return
        if self._file is None:
            self._file = self._partial.open("wb")
            self._file.write(self._head)
        self._file.write(data)
        if len(data) >= _LARGE_WRITE:
            start_syncing(self._file, len(data))

    def save(self) -> Content:
        """After this the bytes are safe from a power cut, so the journal may name them."""
        self._background.flush()
        if self._file:
            self._file.flush()
            os.fsync(self._file.fileno())
        content = self.close_unsynced()
        if content.key:
            sync(self._spool.folder)
        return content

    def close_unsynced(self) -> Content:
        """For a caller with many files, which must sync each of them and the folder itself."""
        self._background.flush()
        self._background.close()
        if self._file is None:
            return Content(self.size, self.digest, inline=self._head)
        self._file.close()
        self._partial.replace(self._spool.path(self._key))
        return Content(self.size, self.digest, key=self._key)

    def discard(self) -> None:
        """Removes what was written, unless it has been saved."""
        self._background.close()
        if self._file:
            self._partial.unlink(missing_ok=True)
            with suppress(OSError):  # on a full disk, closing tries once more to write what is buffered
                self._file.close()
