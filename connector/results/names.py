"""The names under which files are sent."""

import re

from connector.model.attempts import Attempt

_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+|\.{2,}|^[.-]")


def file_stem(attempt: Attempt) -> str:
    """The query's `file_name`, filled in."""
    query = attempt.query
    return query.file_name.format(query=query.name, id=attempt.job_id[:60], time=attempt.due.compact)


def file_name(stem: str, random: str, extension: str) -> str:
    ending = "." + _UNSAFE.sub("-", extension[1:20]) if extension[1:] else ""
    return f"{_UNSAFE.sub('_', stem)[:150]}_{random}{ending}"
