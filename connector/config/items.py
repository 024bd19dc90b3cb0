"""A loaded config folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from connector.config.agent import AgentSettings
from connector.model.errors import ConfigError, InputError, quoted, suggestion
from connector.model.job_schedules import JobSchedule
from connector.model.queries import Query
from connector.remote.settings import PlatformSettings
from connector.sources.base import SourceSettings

PLATFORM_FILE = "platform-odata-credentials.properties"
AGENT_FILE = "connector.properties"
FOLDERS = {"source": "sources", "query": "queries", "job": "jobs"}

T = TypeVar("T")


@dataclass
class Items:
    """Sources, queries and the schedules of the jobs folder, by lower-case name.

    `problems` is by label, like `query readings`. An item that has problems and is still here is
    the last good version of itself.
    """

    sources: dict[str, SourceSettings] = field(default_factory=dict)
    queries: dict[str, Query] = field(default_factory=dict)
    schedules: dict[str, JobSchedule] = field(default_factory=dict)
    problems: dict[str, list[str]] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)  # broken queries that say `remote = false`
    # By label, the causes of an item's problems that lie outside its own files, such as a missing secret.
    outside_causes: dict[str, list[str]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # by label, of each item's files

    def counts(self) -> str:
        return f"Sources: {len(self.sources)}, queries: {len(self.queries)}, jobs: {len(self.schedules)}."

    def lies_outside(self, label: str, problem: str) -> bool:
        """Whether the item's own files may be right, and only lack something that they name."""
        return any(cause in problem for cause in self.outside_causes.get(label, ()))

    def follows_from_another(self, problem: str) -> bool:
        """Whether it only says that an item which this one needs is disabled."""
        causes = (cause for problems in self.problems.values() for cause in problems)
        return any(cause != problem and cause in problem for cause in causes)

    def require_as_tried(self, digests: Mapping[str, str], previous: "Items") -> None:
        """The agent may find what a command did not, since it has its own user and environment."""
        new_problems = []
        for label, problems in self.problems.items():
            is_unchanged = self.digests[label] == previous.digests.get(label) == digests.get(label)
            if not (is_unchanged and label in previous.problems):
                new_problems += problems
        if new_problems:
            raise ConfigError("The agent, with its own user and environment, finds this:", *new_problems)
        if self.digests != digests:
            raise ConfigError("The files changed while they were tried. Run the command again.")

    def kept_versions(self) -> list[str]:
        kinds = {"source": self.sources.keys(), "query": self.queries.keys(), "job": self.schedules.keys()}
        present = {f"{kind} {name}" for kind, names in kinds.items() for name in names}
        return [label for label in self.problems if label in present]

    def source(self, name: str) -> SourceSettings:
        return self._find("source", self.sources, name)

    def schedule(self, name: str) -> JobSchedule:
        return self._find("job", self.schedules, name)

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
        others = f" There are: {', '.join(sorted(items)[:20])}." if items else ""
        hint = suggestion(name, items) or others
        raise InputError(f"There is no {kind} named {quoted(name)}.{hint}")


@dataclass
class Configuration:
    """A reload replaces `items`, whole. Nothing else changes while the agent runs."""

    folder: Path
    platform: PlatformSettings
    agent: AgentSettings
    items: Items
