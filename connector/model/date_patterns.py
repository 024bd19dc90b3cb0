"""Patterns like yyyy-MM-dd."""

import re
from datetime import date

from connector.model.errors import InputError, quoted

_DATE_PATTERN = {
    "yyyy": "%Y", "YYYY": "%Y", "yy": "%y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m",
    "dddd": "%A", "ddd": "%a", "dd": "%d", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S",
}  # fmt: skip


def format_date(value: date, pattern: str) -> str:
    def fill(part: re.Match[str]) -> str:
        if part[0] in _DATE_PATTERN:
            return value.strftime(_DATE_PATTERN[part[0]])
        if part[0] in ("T", "Z") or part[0].startswith("'"):
            return part[0].strip("'")
        raise InputError(
            f"{quoted(part[0])} is not part of a date pattern. "
            "Use yyyy, MM, dd, HH, mm and ss, and put other letters in single quotes."
        )

    return re.sub(r"'[^']*'|([A-Za-z%])\1*", fill, pattern)
