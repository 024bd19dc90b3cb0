"""Bytes that are safely saved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Content:
    """Either `inline`, or in the spool under `key`. The digest is SHA-256."""

    size: int
    digest: bytes
    inline: bytes | None = None
    key: str | None = None
