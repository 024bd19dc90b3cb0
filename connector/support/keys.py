"""One table of keys drives validation, the sample files and the reference."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from connector.model.errors import ConfigError, InputError, quoted, suggestion
from connector.model.units import format_duration, parse_duration
from connector.support.secrets import Secret, SecretUrl, look_up


@dataclass(frozen=True)
class Key:
    """A key in a properties file. A name that ends in `.` stands for a family, read into a dict."""

    name: str
    parse: Callable[[str], Any]
    help: str
    default: str | None = None
    required: bool = False
    may_be_empty: bool = False  # otherwise an empty value is the same as none
    multiline: bool = False
    looked_up_later: bool = False  # `parse` is given `${…}` as it was written

    @property
    def is_family(self) -> bool:
        return self.name.endswith(".")


def choice(*options: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in options:
            raise InputError(f"{quoted(text)} is not one of {', '.join(options)}.")
        return text.lower()

    return parse


def duration(least: float, most: float = float("inf")) -> Callable[[str], float]:
    def parse(text: str) -> float:
        seconds = parse_duration(text)
        if seconds < least:
            raise InputError(f"{quoted(text)} is out of range. It must be at least {format_duration(least)}.")
        if seconds > most:
            raise InputError(f"{quoted(text)} is out of range. It must be at most {format_duration(most)}.")
        return seconds

    return parse


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise InputError(f"{quoted(text)} is not {expected}.")
        return text

    return parse


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def read_keys(given: Mapping[str, str], keys: Sequence[Key], folder: Path | None) -> dict[str, Any]:
    """Parsed values by key name, or an error with every problem.

    Relative paths and `${…}` start from `folder`. Without one, nothing is looked up.
    """
    by_name = {key.name: key for key in keys}
    values: dict[str, Any] = {key.name: {} if key.is_family else None for key in keys}
    present = {name.lower() for name, text in given.items() if text or _may_be_empty(by_name, name)}
    defaults = {key.name: key.default for key in keys if key.default and key.name not in present}
    problems = []
    for name, text in [*given.items(), *defaults.items()]:
        family, _, member = name.partition(".")
        key = by_name.get(name.lower()) or by_name.get(f"{family.lower()}.")
        if key is None or (key.is_family and not member):
            problems.append(f"{quoted(name, 40)} is not a known key.{suggestion(name, by_name)}")
            continue
        try:
            if key.is_family:
                values[key.name][member] = _parse(key, text, folder)
            elif text or key.may_be_empty:
                values[key.name] = _parse(key, text, folder)
        except InputError as error:
            problems.append(f"{name}: {error}")
    for key in keys:
        if key.required and key.name not in present:
            problems.append(f"{key.name} is required. {key.help}")
    if problems:
        raise ConfigError(*problems)
    return values


def read_one_key(given: Mapping[str, str], key: Key, folder: Path | None) -> Any:
    """For the key that decides which other keys a file may have."""
    entries = {name: text for name, text in given.items() if name.lower() == key.name}
    typos = [name for name in given if _is_near(name, key)]
    if typos and not entries:
        raise ConfigError(f"{quoted(typos[0])} is not a known key. Did you mean {key.name}?")
    return read_keys(entries, [key], folder)[key.name]


def _is_near(name: str, key: Key) -> bool:
    return abs(len(name) - len(key.name)) < 3 and bool(suggestion(name, [key.name]))


def _may_be_empty(keys: Mapping[str, Key], name: str) -> bool:
    return name.lower() in keys and keys[name.lower()].may_be_empty


def _parse(key: Key, text: str, folder: Path | None) -> Any:
    if not key.multiline and re.search(r"[\0-\x1f]", text):
        raise InputError("it holds a tab or another control character. Write a backslash as \\\\.")
    if key.parse not in (Secret, str) and re.fullmatch(r"""(["']).*\1|“.*”""", text):
        raise InputError("leave out the quotes. In a properties file they are part of the value.")
    if key.parse is Secret or key.parse is SecretUrl:
        return key.parse(text, folder)
    if folder and not key.looked_up_later:
        text = look_up(text, folder)
    if key.parse is not Path:
        return key.parse(text)
    if text.startswith("~"):
        raise InputError("~ is not expanded here. Write the full path.")
    return (folder or Path()) / text
