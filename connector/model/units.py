"""Durations, sizes, counts and booleans as people type them."""

import re
from decimal import Decimal

from connector.model.errors import InputError, quoted

_SECONDS = {
    spelling: Decimal(seconds)
    for seconds, spellings in {
        "0.001": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_BYTES = {
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "tb": 10**12,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
    "tib": 2**40,
}
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")
_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]+)\s*"
_AMOUNTS = re.compile(f"(?:{_AMOUNT}){{1,6}}")
_LONGEST_DURATION = 100 * 366 * 86400


def parse_duration(text: str) -> float:
    """Seconds in `30s`, `1 minute` or `1h 30m`."""
    spelled = text.strip().lower()
    if re.fullmatch(r"[0-9.]+", spelled):
        raise InputError(f"{quoted(text)} needs a unit: ms, s, m, h or d, as in 30s or 5m.")
    parts = re.findall(_AMOUNT, spelled) if _AMOUNTS.fullmatch(spelled) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise InputError(f"{quoted(text)} is not a duration. Write it like 250ms, 30s, 5m, 2h or 7d.")
    seconds = float(sum(Decimal(amount) * _SECONDS[unit] for amount, unit in parts))
    if seconds > _LONGEST_DURATION:
        raise InputError(f"{quoted(text)} is more than a hundred years.")
    return seconds


def parse_size(text: str) -> int:
    match = re.fullmatch(_AMOUNT, text.strip().lower())
    if not match or match[2] not in _BYTES:
        raise InputError(f"{quoted(text)} is not a size. Write it with a unit, like 500MB or 10GiB.")
    return int(Decimal(match[1]) * _BYTES[match[2]])


def parse_boolean(text: str) -> bool:
    word = text.strip().lower()
    if word not in _TRUE + _FALSE:
        raise InputError(f"{quoted(text)} is not a boolean. Write true or false.")
    return word in _TRUE


def parse_count(text: str, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or int(text) < least:
        raise InputError(f"{quoted(text)} is not a whole number of {least} or more.")
    return int(text)


def format_duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds >= size:
            return f"{round(seconds / size, 1):g}{unit}"
    return f"{max(seconds, 0) * 1000:.0f}ms"


def format_size(size: float) -> str:
    for unit, step in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= step:
            return f"{round(size / step, 1):g} {unit}"
    return f"{size:.0f} B"
