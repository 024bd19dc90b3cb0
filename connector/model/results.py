"""What a finished query leaves for the journal."""

from collections.abc import Sequence
from dataclasses import dataclass

from connector.model.content import Content
from connector.model.marks import Mark


@dataclass(frozen=True)
class ResultFile:
    name: str
    content_type: str
    content: Content
    rows: int | None = None
    original_name: str | None = None  # a folder's file: its path within the source
    # What this file adds to the set of what was sent. If it arrives and another file of its result
    # doesn't, the next attempt gets this in `Mark.receipts`.
    receipt: Content | None = None


@dataclass(frozen=True)
class Result:
    """Files are sent in this order. The mark comes into effect once the platform has them all."""

    files: Sequence[ResultFile]
    rows: int | None
    summary: str
    mark: Mark | None = None
