"""API tokens, console sessions and login links. Only their hashes are kept."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from platform_stub.errors import NotFound
from platform_stub.storage.database import Database, record
from platform_stub.times import Clock
from platform_stub.users.accounts import User

Kind = Literal["api", "session", "link"]
LOGIN_LIFETIME = timedelta(hours=12)


@dataclass(frozen=True)
class ApiToken:
    id: int
    label: str
    created_at: datetime


class Tokens:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def issue(self, user: User, kind: Kind, label: str = "") -> str:
        """An API token lasts until it is revoked; the other kinds expire."""
        token, now = secrets.token_urlsafe(32), self._clock()
        with self._database.transaction():
            self._database.change("DELETE FROM tokens WHERE expires_at <= ?", now)
            self._database.insert(
                "tokens",
                sha256=hashed(token),
                user_id=user.id,
                kind=kind,
                label=label[:100],
                created_at=now,
                expires_at=None if kind == "api" else now + LOGIN_LIFETIME,
            )
        return token

    def owner(self, token: str, kind: Kind) -> User | None:
        row = self._database.row(
            "SELECT users.* FROM tokens JOIN users ON users.id = user_id"
            " WHERE sha256 = ? AND kind = ? AND (expires_at IS NULL OR expires_at > ?)",
            hashed(token),
            kind,
            self._clock(),
        )
        return record(User, row) if row else None

    def of(self, user: User) -> list[ApiToken]:
        rows = self._database.rows("SELECT * FROM tokens WHERE user_id = ? AND kind = 'api'", user.id)
        return [record(ApiToken, row) for row in rows]

    def revoke(self, user: User, token_id: int) -> None:
        if not self._database.change("DELETE FROM tokens WHERE id = ? AND user_id = ?", token_id, user.id):
            raise NotFound(f"{user.name} has no token {token_id}.")

    def end_session(self, token: str) -> None:
        self._database.change("DELETE FROM tokens WHERE sha256 = ?", hashed(token))


def hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
