"""The names under which files are sent."""

import re

_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+|\.{2,}|^[.-]")


def file_name(stem: str, random: str, extension: str) -> str:
    ending = "." + _UNSAFE.sub("-", extension[1:20]) if extension[1:] else ""
    return f"{_UNSAFE.sub('_', stem)[:150]}_{random}{ending}"
