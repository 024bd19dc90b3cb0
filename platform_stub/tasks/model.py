"""A task, and the evaluation of its iterations."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from connector.formulas import Context, compute_value
from platform_stub.api_endpoints.store import ApiEndpoint
from platform_stub.auth.users import User
from platform_stub.documents import Document, without_blanks
from platform_stub.endpoints.model import Target
from platform_stub.errors import about
from platform_stub.tasks.schedule import TaskSchedule


@dataclass(frozen=True)
class Task:
    id: int
    name: str
    api: ApiEndpoint | None
    target: Target
    schedule: str
    timezone: str
    login: User
    error_email: str
    iterations: list[Document]
    paused: bool
    next_due: datetime | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def timing(self) -> TaskSchedule:
        return TaskSchedule.parse(self.schedule, self.zone)

    def is_visible_to(self, user: User) -> bool:
        return user.admin or user.id == self.login.id

    def context(self, due: datetime, start: datetime) -> Context:
        endpoint = self.target.endpoint
        return Context(self.zone, due, start, self.name, endpoint.name, self.id, endpoint.id)

    def evaluate(self, due: datetime, start: datetime) -> list[str]:
        """Each iteration's values, computed, typed and spelled. With no iterations it runs once."""
        context, spelled = self.context(due, start), []
        for number, row in enumerate(self.iterations or [{}], 1):
            values = {}
            for name, value in row.items():
                with about(f"iterations.{number}.{name}"):
                    values[name] = computed(value, context)
            with about(f"iterations.{number}"):
                spelled.append(self.target.action.spell(values, self.zone))
        return spelled

    def document(self) -> Document:
        direct = {"endpoint": self.target.endpoint.path, **self.target.action.document()}
        document = {
            "name": self.name,
            **({"api_endpoint": self.api.name} if self.api else direct),
            "schedule": self.schedule,
            "timezone": self.timezone,
            "login": self.login.name,
            "error_email": self.error_email,
            "iterations": self.iterations,
        }
        return without_blanks(document) | {"paused": self.paused}


def computed(value: object, context: Context) -> object:
    if isinstance(value, list):
        return [compute_value(item, context) for item in value]
    return compute_value(value, context)
