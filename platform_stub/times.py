"""Times are stored as fixed-width UTC text, which sorts in time order and goes on the wire as it is."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from connector.model.units import parse_duration
from platform_stub.errors import Invalid, about

Clock = Callable[[], datetime]
MILLISECOND = timedelta(milliseconds=1)
# A wall clock can jump, as when a laptop wakes, so no timed wait goes longer without looking at it.
LONGEST_SLEEP = 30.0
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def system_clock() -> datetime:
    return datetime.now(UTC)


def stamp(time: datetime) -> str:
    return in_utc(time).isoformat(timespec="microseconds").replace("+00:00", "Z")


def in_utc(time: datetime) -> datetime:
    """A time without a zone is UTC: the host's own zone changes nothing."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def parse_time(text: object, key: str = "") -> datetime:
    try:
        return in_utc(datetime.fromisoformat(str(text).strip().upper()))
    except (ValueError, OverflowError):
        raise Invalid(
            f"{str(text)[:60]!r} is not an ISO 8601 time; write it like 2026-03-04T15:30:00Z", key
        ) from None


def parse_span(text: str, key: str = "") -> timedelta:
    with about(key):
        return timedelta(seconds=parse_duration(text))


def parse_moment(text: str, now: datetime, key: str = "") -> datetime:
    """A time as people type it: ISO 8601, `now`, or a distance from now such as `+10m`."""
    text, now = text.strip(), whole_milliseconds(now)
    if text.startswith("+"):
        return now + parse_span(text[1:], key)
    if text.startswith("-"):
        return now - parse_span(text[1:], key)
    return now if text.lower() == "now" else parse_time(text, key)


def whole_milliseconds(time: datetime) -> datetime:
    return time.replace(microsecond=time.microsecond // 1000 * 1000)


def epoch_milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // MILLISECOND
