"""What the agent asks of a worker, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from connector.core.increments import Incremental
from connector.core.jobs import Mark
from connector.core.parameters import Parameter, Value
from connector.results.formats import Format
from connector.results.spool import Spool
from connector.results.table import Table
from connector.sources.base import SourceSettings


@dataclass(frozen=True)
class Query:
    name: str
    source: str = ""
    plan: Any = None
    parameters: tuple[Parameter, ...] = ()
    format: Format = field(default_factory=Format)
    timeout: float = 3600.0
    attempts: int = 5
    retry_delay: float = 10.0
    max_concurrent: int = 1
    handler: str | None = None
    file_name: str = "{query}_{id}_{time}"
    remote: bool = True
    description: str = ""
    incremental: Incremental | None = None
    keeps_mark: bool = False  # of what it has sent: an increment's rows, or a folder's files


@dataclass(frozen=True)
class Task:
    """With an `answer`, that is the result, once the source (if any) has passed its test."""

    run: str  # 128 random bits, in the result's name and at the start of its spool keys
    query: Query
    source: SourceSettings | None
    values: Mapping[str, Value]
    file_stem: str
    spool: Spool
    mark: Mark = field(default_factory=Mark)
    answer: Table | None = None


class Fault(Enum):
    FINAL = auto()
    PASSING = auto()
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Failure:
    fault: Fault
    message: str
