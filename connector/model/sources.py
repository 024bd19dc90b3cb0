"""A source, as the operator configured it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class SourceSettings:
    """`wait` is the seconds that jobs wait while it is down, and `options` are its type's own keys."""

    name: str
    type: str
    timezone: ZoneInfo
    wait: float = 3600.0
    options: Mapping[str, Any] = field(default_factory=dict)
