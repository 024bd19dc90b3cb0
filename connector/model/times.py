"""Clocks, zones and ISO 8601."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from connector.model.errors import InputError, quoted, suggestion

_ISO_8601 = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:[.,](\d{1,12}))?)? ?(Z|[+-]\d\d(?::?\d\d){0,2})?)?",
    re.ASCII | re.IGNORECASE,
)
_ODATA_V2 = re.compile(r"/Date\((?P<milliseconds>-?\d{1,15})(?P<offset>[+-]\d{1,4})?\)/", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock:
    """The host's clocks. Stages take one as an argument so that tests can move time."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def parse_zone(name: str) -> ZoneInfo:
    known = {zone.lower(): zone for zone in available_timezones() if zone != "localtime"}
    if zone := known.get(name.strip().lower()):
        return ZoneInfo(zone)
    hint = ""
    # Only for a place: the nearest spelling to an abbreviation or an offset is hours from what was meant.
    if "/" in name:
        places = [zone for zone in known.values() if "/" in zone and not zone.startswith("Etc/")]
        hint = suggestion(name, places)
    hint = hint or " Use a name like UTC or Europe/London."
    raise InputError(f"{quoted(name)} is not a time zone.{hint}")


def split_timestamp(text: str) -> tuple[datetime, str]:
    """The time to the whole second, with its offset if it has one, and its decimals as written."""
    if match := _ISO_8601.fullmatch(text.strip()):
        day, minute, second, decimals, offset = match.groups("")
        try:
            return datetime.fromisoformat(f"{day}T{minute or '00:00'}{second}{offset.upper()}"), decimals
        except ValueError:
            pass
    raise InputError(f"{quoted(text)} is not an ISO 8601 time like 2026-03-04T09:30:00Z.")


def with_decimals(moment: datetime, decimals: str) -> datetime:
    return moment.replace(microsecond=int(decimals[:6].ljust(6, "0")))


def in_utc(moment: datetime, zone: ZoneInfo) -> datetime:
    """Reads a time without an offset in `zone`, unless a clock change makes that a guess."""
    if moment.tzinfo is None:
        local = moment.replace(tzinfo=zone)
        if local.utcoffset() != local.replace(fold=1).utcoffset():
            raise InputError(
                f"'{moment}' happens twice or never in {zone.key}, as the clocks change. Add its offset."
            )
        moment = local
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise InputError(f"'{moment}' is outside the years 1 to 9999 in UTC.") from None


def _odata_v2_time(match: re.Match[str]) -> datetime:
    """The milliseconds count local time, and the offset is in minutes, as Apache Olingo has it."""
    offset = timedelta(minutes=int(match["offset"] or 0))
    if abs(offset) >= timedelta(days=1):
        raise InputError(f"{quoted(match[0])} has an offset of a day or more. It is counted in minutes.")
    try:
        return _EPOCH + (timedelta(milliseconds=int(match["milliseconds"])) - offset)
    except OverflowError:
        raise InputError(f"{quoted(match[0])} is outside the years 1 to 9999.") from None


def _to_the_second(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="seconds")


@dataclass(frozen=True)  # slots would make it slow to pickle, which each attempt does
class Instant:
    """A UTC time that keeps up to twelve decimals, which a datetime can't."""

    second: str
    decimals: str = ""

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> "Instant":
        """Reads ISO 8601, or OData V2's `/Date(…)/`. An ISO time without an offset is in `zone`."""
        if match := _ODATA_V2.fullmatch(text.strip()):
            return cls._of(_odata_v2_time(match))
        moment, decimals = split_timestamp(text)
        return cls(_to_the_second(in_utc(moment, zone)), decimals)

    @classmethod
    def at(cls, seconds: float) -> "Instant":
        return cls._of(datetime.fromtimestamp(seconds, UTC))

    @classmethod
    def _of(cls, moment: datetime) -> "Instant":
        return cls(_to_the_second(moment), f"{moment.microsecond:06}".rstrip("0"))

    @classmethod
    def from_key(cls, key: str) -> "Instant":
        second, _, decimals = key.partition(".")
        return cls(second, decimals.rstrip("0"))

    @property
    def key(self) -> str:
        """Text that sorts in time order."""
        return f"{self.second}.{self.decimals.ljust(12, '0')}"

    @property
    def compact(self) -> str:
        """For names: 20260304T023000Z."""
        return self.second.replace("-", "").replace(":", "") + "Z"

    @property
    def seconds(self) -> float:
        return datetime.fromisoformat(self.second + "Z").timestamp() + float(f"0.{self.decimals}")

    def __str__(self) -> str:
        return f"{self.second}.{self.decimals}Z" if self.decimals else f"{self.second}Z"


def format_time(seconds: float, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
