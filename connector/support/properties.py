"""The one place that parses Java properties."""

import re
from pathlib import Path
from typing import Any

from jproperties import ParseError, Properties

from connector.model.errors import InputError
from connector.support.text import read_text

_BACKSLASH_HINT = "Write a backslash as \\\\, or use / in a path."
_LONE_BACKSLASH = re.compile(r"\\[^tnrfu:=#! ]|\\ +$")
_SEPARATOR_OR_CONTINUATION = re.compile(r"[=:]|\S\s+\S|\\$")
# Put around an escaped space, so that trimming stops there. No file can hold half a surrogate pair.
_KEEP = "\ud800"


class _Parser(Properties):  # type: ignore[misc]
    """Keeps repeated keys, trims stray spaces, and treats `#:` as the comment that it is in Java."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[int, str, str]] = []
        self._key = ""
        self._key_line = 0

    def _parse_comment(self) -> None:
        self._skip_natural_line()

    def _handle_escape(self, *arguments: Any) -> str:
        character: str = super()._handle_escape(*arguments)
        return _KEEP + character + _KEEP if character.isspace() else character

    def _parse_key(self, *arguments: Any) -> str:
        self._key_line = self._line_number
        self._key = _trimmed(super()._parse_key(*arguments))
        return self._key

    def _parse_value(self, *arguments: Any) -> str:
        value = _trimmed(super()._parse_value(*arguments))
        self.entries.append((self._key_line, self._key, value))
        return value


def _trimmed(text: str) -> str:
    return text.strip().replace(_KEEP, "")


def read_properties(path: Path) -> list[tuple[int, str, str]]:
    """The line, key and value of each entry. No error quotes the file, which may hold a password."""
    text = read_text(path)
    lines = text.split("\n")
    _refuse_lone_backslashes(lines)
    parser = _Parser()
    try:
        parser.load(text + "\n", encoding=None)
    except ParseError as error:
        raise InputError(f"line {error.line_number} has a bad \\u escape. {_BACKSLASH_HINT}") from None
    for number, _, _ in parser.entries:
        if not _SEPARATOR_OR_CONTINUATION.search(lines[number - 1]):
            raise InputError(f"line {number} is not key = value. Start a comment with #.")
    return parser.entries


def _refuse_lone_backslashes(lines: list[str]) -> None:
    """Java drops them without a word, which would change a password or a pattern."""
    for number, line in enumerate(lines, 1):
        is_comment = line.lstrip().startswith(("#", "!"))
        if not is_comment and _LONE_BACKSLASH.search(line.replace("\\\\", "")):
            raise InputError(f"line {number} has a lone backslash. {_BACKSLASH_HINT}")
