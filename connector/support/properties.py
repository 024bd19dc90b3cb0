"""The one place that parses Java properties."""

import re
from pathlib import Path
from typing import Any

from jproperties import ParseError, Properties

from connector.model.errors import InputError
from connector.support.text import read_text

_BACKSLASH = "Write a backslash as \\\\, or use / in a path."


class _Parser(Properties):  # type: ignore[misc]
    """Keeps repeated keys, and treats `#:` as the comment that it is in Java."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs: list[tuple[int, str, str]] = []

    def _parse_comment(self) -> None:
        self._skip_natural_line()

    def _parse_key(self, *arguments: Any) -> str:
        self._key_line: int = self._line_number
        key: str = super()._parse_key(*arguments)
        self._key = key
        return key

    def _parse_value(self, *arguments: Any) -> str:
        value: str = super()._parse_value(*arguments)
        self.pairs.append((self._key_line, self._key.strip(), value.strip()))
        return value


def read_properties(path: Path) -> list[tuple[int, str, str]]:
    """The line, key and value of each entry."""
    text = read_text(path)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        # Java drops such a backslash without a word, which would change a password or a pattern.
        if not line.lstrip().startswith(("#", "!")) and re.search(
            r"\\[^tnrfu:=#! ]|\\ +$", line.replace("\\\\", "")
        ):
            raise InputError(f"line {number} has a lone backslash. {_BACKSLASH}")
    parser = _Parser()
    try:
        parser.load(text + "\n", encoding=None)
    except ParseError as error:
        # Its own message can quote a password.
        raise InputError(f"line {error.line_number} has a bad \\u escape. {_BACKSLASH}") from None
    for number, _, _ in parser.pairs:
        if not re.search(r"[=:]|\S\s+\S|\\$", lines[number - 1]):  # not quoted: it may be a stray password
            raise InputError(f"line {number} is not key = value. Start a comment with #.")
    return parser.pairs
