"""Dates and timestamps as databases spell them, which reach further than Python's own types."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

# The groups are the fields of a `Moment`.
SPELLED_MOMENT = re.compile(
    r"(\d{4,})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d):(\d\d)(?:\.(\d+))?(Z|[+-]\d\d(?::\d\d){0,2})?)?", re.ASCII
)

# The calendar repeats every 400 years, so any year can stand in for one that Python lacks.
_CYCLE_YEARS = 400
_CYCLE_DAYS = 146_097
_STAND_IN_YEAR = 2000
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")


def shapes_of(texts: Sequence[str]) -> set[str]:
    """The texts with each digit as 0. A column of times has few, so they are quicker to check than it."""
    shapes = "\n".join(texts).translate(_DIGITS_TO_ZERO).split("\n")
    if len(shapes) == len(texts):
        return set(shapes)
    return {text.translate(_DIGITS_TO_ZERO) for text in texts}


def are_usual_moments(shapes: set[str]) -> bool:
    """Whether all are dates or timestamps with a year of four digits, which puts each field in one place."""
    return all(shape.startswith("0000-") and SPELLED_MOMENT.fullmatch(shape) for shape in shapes)


class Moment(NamedTuple):
    """Each field as it was written, or empty. Methods raise ValueError for a day like 0000-00-00."""

    year: str
    month: str
    day: str
    hour: str
    minute: str
    second: str
    fraction: str
    offset: str

    @classmethod
    def parse(cls, text: str) -> "Moment":
        match = SPELLED_MOMENT.fullmatch(text.removesuffix(" BC"))
        if not match:
            raise ValueError(f"{text} is not a date")
        moment = cls(*match.groups(""))
        if text.endswith(" BC"):  # 1 BC is the year 0
            return moment._replace(year=str(1 - int(moment.year)))
        return moment

    def weekday(self) -> int:
        return self._stand_in()[0].weekday()

    def epoch_seconds(self) -> int:
        """Whole seconds since 1970. With no offset, the time counts as UTC."""
        time, cycles = self._stand_in()
        days = time.toordinal() - _EPOCH_DAY + cycles * _CYCLE_DAYS
        return days * 86400 + time.hour * 3600 + time.minute * 60 + time.second - self._offset_seconds()

    def in_utc(self) -> "Moment":
        seconds = self._offset_seconds()
        if not seconds:
            return self
        time, cycles = self._stand_in()
        time -= timedelta(seconds=seconds)
        year = f"{time.year + cycles * _CYCLE_YEARS:04}"
        month, day, hour, minute, second = time.strftime("%m %d %H %M %S").split()
        return Moment(year, month, day, hour, minute, second, self.fraction, "+00")

    def _stand_in(self) -> tuple[datetime, int]:
        """The same time in a year that Python has, and how many cycles of the calendar later this is."""
        cycles, year = divmod(int(self.year) - _STAND_IN_YEAR, _CYCLE_YEARS)
        day = f"{_STAND_IN_YEAR + year}-{self.month}-{self.day}"
        clock = f"{self.hour}:{self.minute}:{self.second}" if self.hour else "00:00"
        return datetime.fromisoformat(f"{day} {clock}"), cycles

    def _offset_seconds(self) -> int:
        if self.offset in ("", "Z"):
            return 0
        amounts = map(int, self.offset[1:].split(":"))
        seconds = sum(amount * unit for amount, unit in zip(amounts, (3600, 60, 1), strict=False))
        return -seconds if self.offset.startswith("-") else seconds
