"""Values for `:since` that lose no row, however the column stores or the engine compares them.

Each is at or a little before the true one. The worker drops the extra rows.
"""

import math
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

from connector.sources.base import SourceError

_NEARBY = timedelta(hours=3)  # more than any clock is put forward or back
_LOWEST_OFFSET = timezone(timedelta(hours=-12))


def earlier_number(value: Decimal, exact_bits: int = 24) -> int:
    """A whole number suits every numeric column. A float's digits may be a little above its true value."""
    whole = math.floor(value)
    return whole - (abs(whole) >> (exact_bits - 1))


def earlier_wall_clock(moment: datetime, zone: ZoneInfo) -> datetime:
    """A whole minute, which no cast rounds up, and which is early enough on either side of a clock change."""
    if not 1 < moment.year < 9999:  # there is no room to convert it
        return moment.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    local = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    offsets = [(local + shift).utcoffset() or timedelta() for shift in (-_NEARBY, _NEARBY)]
    return (local - abs(offsets[1] - offsets[0])).replace(second=0, microsecond=0, tzinfo=None)


def earlier_in_any_offset(moment: datetime, zone: ZoneInfo) -> datetime:
    """For an engine that may read a time with no offset as local, or as UTC."""
    local = earlier_wall_clock(moment, zone)
    if not 1 < moment.year < 9999:
        return local
    return min(local, local.replace(tzinfo=zone).astimezone(UTC).replace(tzinfo=None))


def earliest_spelling(moment: datetime) -> str:
    """Sorts no later than any ISO 8601 spelling of this time, for a column that holds text."""
    if moment.tzinfo and moment.year > 1:  # the column's offsets may differ from row to row
        moment = moment.astimezone(_LOWEST_OFFSET)
    return moment.replace(tzinfo=None).isoformat(" ", "minutes").removesuffix(" 00:00")


def wall_clock(moment: datetime, zone: ZoneInfo, engine: str) -> datetime:
    """An ordinary parameter, for an engine that takes no offset. It must be exact."""
    local = moment.astimezone(zone)
    if local.fold:
        raise SourceError(
            f"{local} is in a repeated hour, which {engine} can't tell from the hour before. "
            "Ask for a time before or after that hour."
        )
    return local.replace(tzinfo=None)
