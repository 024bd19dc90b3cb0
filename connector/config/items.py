"""A loaded config folder. The daemon imports this, but none of the parsers behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from connector.config.agent import AgentSettings
from connector.model.errors import InputError, quoted, suggestion
from connector.model.queries import Query
from connector.model.schedules import Schedule
from connector.remote.settings import PlatformSettings
from connector.sources.base import SourceSettings

PLATFORM_FILE = "platform-odata-credentials.properties"
AGENT_FILE = "connector.properties"
FOLDERS = {"source": "sources", "query": "queries", "job": "jobs"}

T = TypeVar("T")


@dataclass(frozen=True)
class LocalJob:
    name: str
    query: str
    schedule: Schedule
    catch_up: str
    parameters: Mapping[str, str]


@dataclass
class Items:
    """Sources, queries and jobs by lower-case name.

    `problems` is by label, like `query readings`. An item that has problems and is still here is
    the last good version of itself.
    """

    sources: dict[str, SourceSettings] = field(default_factory=dict)
    queries: dict[str, Query] = field(default_factory=dict)
    jobs: dict[str, LocalJob] = field(default_factory=dict)
    problems: dict[str, list[str]] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)  # broken queries that say `remote = false`

    def kept_versions(self) -> list[str]:
        kinds = {"source": self.sources.keys(), "query": self.queries.keys(), "job": self.jobs.keys()}
        present = {f"{kind} {name}" for kind, names in kinds.items() for name in names}
        return [label for label in self.problems if label in present]

    def source(self, name: str) -> SourceSettings:
        return self._find("source", self.sources, name)

    def job(self, name: str) -> LocalJob:
        return self._find("job", self.jobs, name)

    def query(self, name: str, for_platform: bool = False) -> Query:
        known = self.queries.get(name.lower())
        if known and (known.remote or not for_platform):
            return known
        offered = {key: query for key, query in self.queries.items() if query.remote or not for_platform}
        return self._find(
            "query", offered, name, admit_broken=not (for_platform and name.lower() in self.hidden)
        )

    def _find(self, kind: str, items: Mapping[str, T], name: str, admit_broken: bool = True) -> T:
        if name.lower() in items:
            return items[name.lower()]
        if admit_broken and (problems := self.problems.get(f"{kind} {name.lower()}")):
            raise InputError(f"The {kind} {name} is disabled by an error. {' '.join(problems)}")
        hint = (
            suggestion(name, items)
            or f" There {'are: ' + ', '.join(sorted(items)[:20]) if items else 'is none'}."
        )
        raise InputError(f"There is no {kind} named {quoted(name)}.{hint}")


@dataclass
class Configuration:
    """A reload replaces `items`, whole. Nothing else changes while the agent runs."""

    folder: Path
    platform: PlatformSettings
    agent: AgentSettings
    items: Items
