"""The functions that formulas can call."""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from typing import Any

from connector.model.date_patterns import format_date
from connector.model.errors import InputError

TEXT_LIMIT = 64 * 1024


@dataclass(frozen=True)
class Function:
    """`takes` has a letter for each argument: number, integer, text, date, moment or any.

    A final `?` makes the last argument optional, and `*` lets it repeat.
    """

    takes: str
    compute: Callable[..., Any] | None = None  # None where the evaluator needs its own state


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


def _add_business_days(value: date, days: int) -> date:
    if days == 0:
        return value
    step = timedelta(days=1 if days > 0 else -1)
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
    if isinstance(value, Decimal) and (digits := re.fullmatch(r"(0{1,30})(?:\.(0{1,30}))?", pattern)):
        places = len(digits[2] or "")
        return format(_round(value, places), f"0{len(pattern) + (value < 0)}.{places}f")
    if not isinstance(value, date):
        raise InputError('Format takes a date and a pattern like "yyyy-MM-dd", or a number and "0.00".')
    return format_date(value, pattern)


def _round(number: Decimal, places: int = 0) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def _replace(text: str, old: str, new: str) -> str:
    check_length(len(text) + text.count(old) * (len(new) - len(old)) if old else 0)
    return text.replace(old, new) if old else text


def _count(count: int) -> int:
    if count < 0:
        raise InputError("the number of characters can't be negative.")
    return count


FUNCTIONS = {
    "If": Function("aaa"),
    "Coalesce": Function("a*"),
    "Now": Function(""),
    "Today": Function(""),
    "Min": Function("a*"),
    "Max": Function("a*"),
    "Date": Function("a*", _make_date),
    "Year": Function("d", lambda value: value.year),
    "Month": Function("d", lambda value: value.month),
    "Day": Function("d", lambda value: value.day),
    "Weekday": Function("d", lambda value: value.isoweekday()),
    "AddMinutes": Function("mn", lambda moment, count: _add_elapsed(moment, count * 60)),
    "AddHours": Function("mn", lambda moment, count: _add_elapsed(moment, count * 3600)),
    "AddDays": Function("di", lambda value, count: value + timedelta(days=count)),
    "AddBusinessDays": Function("di", _add_business_days),
    "AddMonths": Function("di", _add_months),
    "AddYears": Function("di", lambda value, count: _add_months(value, count * 12)),
    "StartOfDay": Function("d", _start_of_day),
    "StartOfWeek": Function("d", lambda value: _start_of_day(value) - timedelta(days=value.weekday())),
    "StartOfMonth": Function("d", lambda value: _start_of_day(value).replace(day=1)),
    "EndOfMonth": Function("d", lambda value: _add_months(_date_of(value).replace(day=1), 1) - timedelta(1)),
    "DaysBetween": Function("dd", lambda first, last: (_date_of(last) - _date_of(first)).days),
    "Format": Function("at", _format),
    "Upper": Function("t", str.upper),
    "Lower": Function("t", str.lower),
    "Trim": Function("t", str.strip),
    "Left": Function("ti", lambda text, count: text[: _count(count)]),
    "Right": Function("ti", lambda text, count: text[max(len(text) - _count(count), 0) :]),
    "Len": Function("t", len),
    "Replace": Function("ttt", _replace),
    "Round": Function("ni?", _round),
    "Floor": Function("n", lambda number: number.to_integral_value(ROUND_FLOOR)),
    "Ceiling": Function("n", lambda number: number.to_integral_value(ROUND_CEILING)),
    "Abs": Function("n", abs),
}
