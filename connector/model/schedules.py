"""Five-field cron and `every DURATION`, in a time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from connector.model.errors import InputError, quoted
from connector.model.units import parse_duration

_A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)


@dataclass(frozen=True)
class Schedule:
    text: str
    zone: ZoneInfo
    interval: timedelta | None = None

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> "Schedule":
        from cronsim import CronSimError

        words = text.lower().split()
        if words[:1] == ["every"]:
            duration = " ".join(words[1:])
            seconds = parse_duration(f"1 {duration}" if duration.isalpha() else duration)
            if seconds < 1:
                raise InputError(f"{quoted(text)} is too often. The shortest interval is 1s.")
            return cls(" ".join(words), zone, timedelta(seconds=seconds))
        expected = "Write five cron fields, like 30 2 * * *, or an interval, like every 15m."
        if len(words) != 5:
            raise InputError(f"{quoted(text)} is not a schedule. {expected}")
        schedule = cls(" ".join(words), zone)
        try:
            schedule.next_after(_A_MONDAY)
        except (CronSimError, ValueError) as error:
            raise InputError(f"{quoted(text)} is not a schedule ({error}). {expected}") from None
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
            after, until = (middle, until) if self.next_after(middle) <= until else (after, middle)
        return self.next_after(after)

    def _next_cron(self, moment: datetime) -> datetime:
        from cronsim import CronSim

        # Started inside a repeated hour, cronsim first returns a time that has passed.
        for local in CronSim(self.text, moment.astimezone(self.zone)):
            if (run := local.astimezone(UTC)) > moment:
                return run
        raise InputError(f"{quoted(self.text)} never comes round. Check its day and month.")

    def _next_interval(self, moment: datetime, interval: timedelta) -> datetime:
        wall_clock = moment.astimezone(self.zone).replace(tzinfo=UTC)
        step = interval - (wall_clock - _A_MONDAY) % interval
        if interval <= timedelta(hours=1):
            return moment + step
        # Longer intervals follow the wall clock, so that `every 1d` stays at midnight all year.
        while (run := (wall_clock + step).replace(tzinfo=self.zone).astimezone(UTC)) <= moment:
            step += interval
        return run
