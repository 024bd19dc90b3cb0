"""Requests and local schedules both become jobs."""

from dataclasses import dataclass
from enum import StrEnum

from connector.model.times import Instant

TEST_QUERY = "connector:test"
CATALOG_QUERY = "connector:catalog"
BUILT_IN_QUERIES = (TEST_QUERY, CATALOG_QUERY)


class Status(StrEnum):
    """Our own names for what we report. The platform's words for them are configured."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"
    SUCCESS = "success"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Listing(StrEnum):
    """The statuses under which a poll lists a request."""

    QUEUED = "queued"
    CANCELLING = "cancelling"
    ACCEPTED = "accepted"


@dataclass(frozen=True, slots=True)
class Request:
    """A row of the request object, not yet validated."""

    id: str
    query: str
    execution_time: str
    parameters: str
    listing: Listing
    fingerprint: bytes


@dataclass(frozen=True, slots=True)
class NewJob:
    """A request has a `fingerprint`; a local job has none."""

    id: str
    query: str
    parameters: str
    due: Instant
    execution_time: str = ""  # as statuses report it
    fingerprint: bytes | None = None
    status: Status = Status.ACCEPTED
    message: str = ""


@dataclass(frozen=True, slots=True)
class Job:
    """A job that waits. `due` is an `Instant.key`."""

    number: int
    id: str
    local: bool
    query: str
    parameters: str
    due: str
    admitted_at: float
    attempts: int
    not_before: float
    unreachable_since: float | None
    message: str

    @property
    def ready_at(self) -> float:
        """When it was first both due and known."""
        return max(Instant.from_key(self.due).seconds, self.admitted_at)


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


def id_order(job_id: str) -> int | str:
    """Numbers sort as numbers, also where a platform sends them as text."""
    return int(job_id) if job_id.isascii() and job_id.isdigit() and int(job_id) < 2**63 else job_id
