"""When a task runs: once, at an interval, by cron, after another task, or only by hand."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from connector.model.errors import InputError
from connector.model.schedules import Schedule
from connector.model.times import in_utc, split_timestamp, with_decimals
from platform_stub.errors import Invalid, about

_FORMS = "cron like `0 2 * * *`, `every 15m`, `once 2026-03-04 09:30` or `after TASK`"


def checked_due(time: datetime, key: str = "") -> datetime:
    """At the ends of the calendar a time can't be shown in every zone."""
    if not 1900 <= time.year <= 2999:
        raise Invalid("expected a year from 1900 to 2999", key)
    return time


@dataclass(frozen=True)
class TaskSchedule:
    repeating: Schedule | None = None
    once: datetime | None = None
    after: str = ""

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> "TaskSchedule":
        word, rest = [*text.split(maxsplit=1), "", ""][:2]
        with about("schedule"):
            match word.lower():
                case "":
                    return cls()
                case "after" if rest:
                    return cls(after=rest)
                case "once":
                    return cls(once=checked_due(in_utc(with_decimals(*split_timestamp(rest)), zone)))
                case first if first == "every" or len(text.split()) == 5:
                    return cls(repeating=Schedule.parse(text, zone))
            raise Invalid(f"expected {_FORMS}; leave it empty to run only by hand")

    def first(self, now: datetime) -> datetime | None:
        """A single run whose time has passed is due at once."""
        return self.once or self.following(now)

    def following(self, due: datetime) -> datetime | None:
        try:
            return self.repeating.next_after(due) if self.repeating else None
        except (InputError, OverflowError):
            return None

    def upcoming(self, now: datetime, count: int) -> list[datetime]:
        times: list[datetime] = []
        due = self.first(now.astimezone(UTC))
        while due and len(times) < count:
            times.append(due)
            due = self.following(due)
        return times
