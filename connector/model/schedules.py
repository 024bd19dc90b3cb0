"""Five-field cron and `every DURATION`, in a time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from connector.model.errors import InputError, quoted
from connector.model.units import parse_duration

_A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
_EXPECTED = "Write five cron fields, like 30 2 * * *, or an interval, like every 15m."
_RANGE = re.compile(r"(?P<first>\w+)-(?P<last>\w+)(?:/(?P<step>[1-9][0-9]?))?", re.ASCII)
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_NAMES = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


@dataclass(frozen=True)
class _CronField:
    """The values that one of the five fields goes round, and their names if they have any."""

    values: range
    names: tuple[str, ...] = ()

    def unwrapped(self, text: str) -> str:
        """With each range that runs past the field's end, like sat-sun or 22-2, written out as a list."""
        return ",".join(self._unwrapped_term(term) for term in text.split(","))

    def _unwrapped_term(self, term: str) -> str:
        match = _RANGE.fullmatch(term)
        if not match:
            return term
        first, last = self._number(match["first"]), self._number(match["last"])
        if first is None or last is None or first <= last:
            return term
        values = [*range(first, self.values.stop), *range(self.values.start, last + 1)]
        return ",".join(map(str, values[:: int(match["step"] or 1)]))

    def _number(self, word: str) -> int | None:
        if word in self.names:
            return self.values[self.names.index(word)]
        if word == "7" and self.names == _DAY_NAMES:  # Sunday's other number
            return 7
        return int(word) if word.isdecimal() and int(word) in self.values else None


_CRON_FIELDS = (
    _CronField(range(60)),
    _CronField(range(24)),
    _CronField(range(1, 32)),
    _CronField(range(1, 13), _MONTH_NAMES),
    _CronField(range(7), _DAY_NAMES),
)


@cache
def _for_cronsim(text: str) -> str:
    """The same schedule, in the spelling that cronsim gets right."""
    fields = [field.unwrapped(word) for field, word in zip(_CRON_FIELDS, text.split(), strict=True)]
    parsed = CronSim(" ".join(fields), _A_MONDAY)
    # Without a star, cronsim sees fixed times, and leaves out the hour that a clock change repeats.
    if len(parsed.minutes) == 60:
        fields[0] = "*"
    if len(parsed.hours) == 24:
        fields[1] = "*"
    return " ".join(fields)


@dataclass(frozen=True)
class Schedule:
    """When something is due: at each `interval` if it has one, and otherwise by the cron in `text`."""

    text: str
    zone: ZoneInfo
    interval: timedelta | None = None

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> "Schedule":
        words = text.lower().split()
        if words and words[0] == "every":
            duration = " ".join(words[1:])
            seconds = parse_duration(f"1 {duration}" if duration.isalpha() else duration)
            if seconds < 1:
                raise InputError(f"{quoted(text)} is too often. The shortest interval is 1s.")
            return cls(" ".join(words), zone, timedelta(seconds=seconds))
        if len(words) != len(_CRON_FIELDS):
            raise InputError(f"{quoted(text)} is not a schedule. {_EXPECTED}")
        schedule = cls(" ".join(words), zone)
        try:
            schedule.next_after(_A_MONDAY)
        except (CronSimError, ValueError) as error:
            raise InputError(f"{quoted(text)} is not a schedule ({error}). {_EXPECTED}") from None
        return schedule

    def next_after(self, moment: datetime) -> datetime:
        """The first run strictly after `moment`, in UTC."""
        moment = moment.astimezone(UTC)
        return self._next_interval(moment, self.interval) if self.interval else self._next_cron(moment)

    def latest(self, after: datetime, until: datetime) -> datetime | None:
        """The last run later than `after` and no later than `until`, found without visiting them all."""
        if self.next_after(after) > until:
            return None
        while until - after > timedelta(seconds=0.5):
            middle = after + (until - after) / 2
            if self.next_after(middle) <= until:
                after = middle
            else:
                until = middle
        return self.next_after(after)

    def _next_cron(self, moment: datetime) -> datetime:
        # Started inside a repeated hour, cronsim first returns a time that has passed.
        for local in CronSim(_for_cronsim(self.text), moment.astimezone(self.zone)):
            run = local.astimezone(UTC)
            if run > moment:
                return run
        raise InputError(f"{quoted(self.text)} never comes round. Check its day and month.")

    def _next_interval(self, moment: datetime, interval: timedelta) -> datetime:
        wall_clock = moment.astimezone(self.zone).replace(tzinfo=UTC)
        step = interval - (wall_clock - _A_MONDAY) % interval
        if interval <= timedelta(hours=1):
            return moment + step
        # Longer intervals follow the wall clock, so that `every 1d` stays at midnight all year.
        while True:
            run = (wall_clock + step).replace(tzinfo=self.zone).astimezone(UTC)
            if run > moment:
                return run
            step += interval
