"""Bytes that are safely saved."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Content:
    """Either `inline`, or in the spool under `key`. The digest is SHA-256."""

    size: int
    digest: bytes
    inline: bytes | None = None
    key: str | None = None

    @classmethod
    def of(cls, data: bytes) -> "Content":
        return cls(len(data), hashlib.sha256(data).digest(), inline=data)
