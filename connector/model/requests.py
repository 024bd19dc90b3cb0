"""The platform's rows, and the statuses with which we answer them."""

from dataclasses import dataclass
from enum import StrEnum


class Listing(StrEnum):
    """The statuses under which a poll lists a request."""

    QUEUED = "queued"
    CANCELLING = "cancelling"
    ACCEPTED = "accepted"


class Status(StrEnum):
    """Our own names for what we tell the platform. Its words for them are configured."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"
    SUCCESS = "success"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class Request:
    """A row of the request object, not yet validated. The fingerprint tells its revisions apart."""

    id: str
    query: str
    execution_time: str
    parameters: str
    listing: Listing
    fingerprint: bytes
    requested_by: str = ""


@dataclass(frozen=True, slots=True)
class StatusRow:
    number: int
    request_id: str
    execution_time: str
    status: Status
    message: str
    at: float
    result_files: str
    row_count: int | None
