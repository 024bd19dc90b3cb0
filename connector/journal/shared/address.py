"""Where a shared journal is, and who is on it."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from connector.support.secrets import Secret


@dataclass(frozen=True)
class JournalAddress:
    """The settings of a shared journal."""

    url: Secret
    username: str | None
    password: Secret | None
    lease: float  # seconds
    connector_name: str

    @property
    def schema(self) -> str:
        """Each connector name has its own. The hash keeps apart names that differ only in odd characters."""
        name = self.connector_name.lower()
        plain = re.sub(r"[^a-z0-9]+", "_", name)[:40]
        return f"connector_{plain}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"

    @property
    def lock(self) -> int:
        """The number of the advisory lock under which this journal's transactions take turns."""
        return int(hashlib.sha256(self.schema.encode()).hexdigest()[:7], 16)


@dataclass(frozen=True)
class Host:
    """An agent, as its last heartbeat described it."""

    name: str
    state_dir: str
    role: str  # active, standby, stopped or lost
    version: str
    config: str  # a digest
    heartbeat: float
    snapshot: dict[str, Any] | None  # the active host's last answer to `status`
