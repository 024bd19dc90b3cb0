"""Remembers what a query has sent, on disk, since that can be more than fits in memory."""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterable

from connector.results.spool import Spool, require_room
from connector.sources.base import SourceError
from connector.support.files import sync


def token(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


class SentSet:
    """Reads the set under `old_key` and writes its successor, which counts once the journal names it."""

    def __init__(self, spool: Spool, old_key: str | None, new_key: str) -> None:
        self._spool, self._old_key, self._new_key = spool, old_key, new_key
        self._old: sqlite3.Connection | None = None
        self._new: sqlite3.Connection | None = None
        if old_key:
            if not spool.path(old_key).exists():
                raise SourceError(
                    f"{spool.path(old_key)}, the record of what this query has sent, is gone. "
                    "Restore it, or start over with `connector mark set`."
                )
            self._old = sqlite3.connect(f"{spool.path(old_key).absolute().as_uri()}?immutable=1", uri=True)

    def __contains__(self, item: bytes) -> bool:
        return bool(self._old and self._old.execute("SELECT 1 FROM sent WHERE token = ?", (item,)).fetchall())

    def _successor(self) -> sqlite3.Connection:
        if self._new is None:
            path = self._spool.path(self._new_key)
            if self._old_key:
                require_room(self._spool.folder, self._spool.path(self._old_key).stat().st_size)
                shutil.copyfile(self._spool.path(self._old_key), path)
            self._new = sqlite3.connect(path)
            self._new.executescript(
                """PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
                   CREATE TABLE IF NOT EXISTS sent (token BLOB PRIMARY KEY, rank REAL) WITHOUT ROWID;
                   CREATE INDEX IF NOT EXISTS sent_by_rank ON sent (rank);"""
            )
        return self._new

    def add(self, items: Iterable[tuple[bytes, float | None]]) -> None:
        self._successor().executemany("INSERT OR IGNORE INTO sent VALUES (?, ?)", items)

    def forget_below(self, rank: float) -> None:
        self._successor().execute("DELETE FROM sent WHERE rank < ?", (rank,))

    def save(self) -> str | None:
        """The successor's key, or None if nothing changed."""
        if self._new is None:
            return None
        self._new.commit()
        sync(self._spool.path(self._new_key))
        sync(self._spool.folder)
        return self._new_key

    def close(self) -> None:
        for connection in filter(None, (self._old, self._new)):
            connection.close()
