"""The functions that formulas can call."""

import calendar
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from enum import Enum
from typing import Any

from connector.model.date_patterns import format_date
from connector.model.errors import InputError

TEXT_LIMIT = 64 * 1024


class Kind(Enum):
    """What an argument must be. The values are the words that errors use."""

    ANY = "any value"
    BOOLEAN = "true or false"
    NUMBER = "a number"
    WHOLE = "a whole number"
    TEXT = "text"  # any value, written out
    DATE = "a date"  # a date or a timestamp, passed on as it is
    MOMENT = "a date or a time"  # a timestamp, or a date taken as its midnight


@dataclass(frozen=True)
class Function:
    """The kind of each argument, and what is done with their values."""

    takes: Sequence[Kind]
    compute: Callable[..., Any] | None = None  # None where the evaluator needs its own state
    last_is_optional: bool = False
    last_repeats: bool = False

    def accepts(self, count: int) -> bool:
        if self.last_repeats:
            return count >= len(self.takes)
        return count == len(self.takes) or (self.last_is_optional and count == len(self.takes) - 1)

    def counts_in_words(self) -> str:
        count = len(self.takes)
        if self.last_repeats:
            return f"{count} or more"
        return f"{count - 1} or {count}" if self.last_is_optional else str(count)

    def kind_at(self, index: int) -> Kind:
        return self.takes[min(index, len(self.takes) - 1)]


def check_length(length: int) -> None:
    if length > TEXT_LIMIT:
        raise InputError(f"the text would be longer than {TEXT_LIMIT:,} characters.")


def _date_of(value: date) -> date:
    return value.date() if isinstance(value, datetime) else value


def _start_of_day(value: date) -> date:
    return datetime.combine(value.date(), time(), value.tzinfo) if isinstance(value, datetime) else value


def _add_elapsed(moment: datetime, seconds: Decimal) -> datetime:
    return moment.astimezone(UTC) + timedelta(microseconds=int(seconds * 1_000_000))


def _add_months(value: date, months: int) -> date:
    year, month = divmod(value.year * 12 + value.month - 1 + months, 12)
    first = value.replace(year=year, month=month + 1, day=1)
    return first.replace(day=min(value.day, calendar.monthrange(year, month + 1)[1]))


def _end_of_month(value: date) -> date:
    return _date_of(value).replace(day=calendar.monthrange(value.year, value.month)[1])


def _add_business_days(value: date, days: int) -> date:
    if days == 0:
        return value
    step = timedelta(days=1 if days > 0 else -1)
    # Whole weeks are jumped. The last days are stepped through, so that it ends on a business day.
    weeks, rest = divmod(abs(days) - 1, 5)
    value += step * 7 * weeks
    for _ in range(rest + 1):
        value += step
        while value.weekday() >= 5:
            value += step
    return value


def _make_date(*parts: Any) -> date:
    if len(parts) == 1 and isinstance(parts[0], date):
        return _date_of(parts[0])
    if len(parts) == 1 and isinstance(parts[0], str):
        return date.fromisoformat(parts[0])
    if len(parts) == 3 and all(isinstance(part, Decimal) and part == int(part) for part in parts):
        return date(*map(int, parts))
    raise InputError("Date takes a year, a month and a day, or one timestamp.")


def _format(value: Any, pattern: str) -> str:
    digits = re.fullmatch(r"0{1,30}(?:\.(0{1,30}))?", pattern)
    if isinstance(value, Decimal) and digits:
        places = len(digits[1] or "")
        width = len(pattern) + 1 if value < 0 else len(pattern)  # a minus sign takes no digit's place
        return format(_round(value, places), f"0{width}.{places}f")
    if not isinstance(value, date):
        raise InputError('Format takes a date and a pattern like "yyyy-MM-dd", or a number and "0.00".')
    return format_date(value, pattern)


def _round(number: Decimal, places: int = 0) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def _replace(text: str, old: str, new: str) -> str:
    if not old:
        return text
    check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _count(count: int) -> int:
    if count < 0:
        raise InputError("the number of characters can't be negative.")
    return count


FUNCTIONS = {
    "If": Function([Kind.BOOLEAN, Kind.ANY, Kind.ANY]),
    "Coalesce": Function([Kind.ANY], last_repeats=True),
    "Now": Function([]),
    "Today": Function([]),
    "Min": Function([Kind.ANY], last_repeats=True),
    "Max": Function([Kind.ANY], last_repeats=True),
    "Date": Function([Kind.ANY], _make_date, last_repeats=True),
    "Year": Function([Kind.DATE], lambda value: value.year),
    "Month": Function([Kind.DATE], lambda value: value.month),
    "Day": Function([Kind.DATE], lambda value: value.day),
    "Weekday": Function([Kind.DATE], lambda value: value.isoweekday()),
    "AddMinutes": Function(
        [Kind.MOMENT, Kind.NUMBER], lambda moment, count: _add_elapsed(moment, count * 60)
    ),
    "AddHours": Function(
        [Kind.MOMENT, Kind.NUMBER], lambda moment, count: _add_elapsed(moment, count * 3600)
    ),
    "AddDays": Function([Kind.DATE, Kind.WHOLE], lambda value, count: value + timedelta(days=count)),
    "AddBusinessDays": Function([Kind.DATE, Kind.WHOLE], _add_business_days),
    "AddMonths": Function([Kind.DATE, Kind.WHOLE], _add_months),
    "AddYears": Function([Kind.DATE, Kind.WHOLE], lambda value, count: _add_months(value, count * 12)),
    "StartOfDay": Function([Kind.DATE], _start_of_day),
    "StartOfWeek": Function(
        [Kind.DATE], lambda value: _start_of_day(value) - timedelta(days=value.weekday())
    ),
    "StartOfMonth": Function([Kind.DATE], lambda value: _start_of_day(value).replace(day=1)),
    "EndOfMonth": Function([Kind.DATE], _end_of_month),
    "DaysBetween": Function(
        [Kind.DATE, Kind.DATE], lambda first, last: (_date_of(last) - _date_of(first)).days
    ),
    "Format": Function([Kind.ANY, Kind.TEXT], _format),
    "Upper": Function([Kind.TEXT], str.upper),
    "Lower": Function([Kind.TEXT], str.lower),
    "Trim": Function([Kind.TEXT], str.strip),
    "Left": Function([Kind.TEXT, Kind.WHOLE], lambda text, count: text[: _count(count)]),
    "Right": Function([Kind.TEXT, Kind.WHOLE], lambda text, count: text[max(len(text) - _count(count), 0) :]),
    "Len": Function([Kind.TEXT], len),
    "Replace": Function([Kind.TEXT, Kind.TEXT, Kind.TEXT], _replace),
    "Round": Function([Kind.NUMBER, Kind.WHOLE], _round, last_is_optional=True),
    "Floor": Function([Kind.NUMBER], lambda number: number.to_integral_value(ROUND_FLOOR)),
    "Ceiling": Function([Kind.NUMBER], lambda number: number.to_integral_value(ROUND_CEILING)),
    "Abs": Function([Kind.NUMBER], abs),
}
