"""Blocks of rows as PostgreSQL's COPY wrote them, which are taken apart only as far as a format needs."""

import io
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from connector.results.blocks import Block, Values

_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ENDS_TO_NUL = bytes.maketrans(b",\n", b"\0\0")


class Copied(Block):
    """`data` is whole rows in UTF-8, with no header. Each value is a `str`, or None for NULL."""

    def __init__(self, data: bytes, row_count: int, width: int) -> None:
        super().__init__(row_count, width)
        self.data = data
        self._columns: Sequence[Values] | None = None

    @abstractmethod
    def _split(self) -> Sequence[Values]: ...

    def columns(self) -> Sequence[Values]:
        if self._columns is None:
            self._columns = self._split()
        return self._columns

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the bytes are pickled."""
        return type(self), (self.data, len(self), self.width)


class CopiedText(Copied):
    """COPY's text format, which is the quickest to split: a tab or a line end in a value is escaped."""

    def _split(self) -> Sequence[Values]:
        fields = self.data.replace(b"\n", b"\t").decode().split("\t")
        fields.pop()  # what follows the last line end
        return [_unescaped(fields[index :: self.width]) for index in range(self.width)]


def _unescaped(fields: list[str]) -> Values:
    if "\\" not in "".join(fields):
        return fields
    return [_unescape(field) if "\\" in field else field for field in fields]


def _unescape(field: str) -> str | None:
    if field == "\\N":
        return None
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), field)


class CopiedCsv(Copied):
    """COPY's CSV, which a file of plain CSV takes as it is, and which Arrow can read."""

    def _split(self) -> Sequence[Values]:
        # Every other piece is outside quotes. There, each field gets NUL as its end, which no value can hold.
        pieces = self.data.split(b'"')
        pieces[::2] = b'"'.join(pieces[::2]).translate(_ENDS_TO_NUL).split(b'"')
        fields = b'"'.join(pieces).decode().split("\0")
        fields.pop()  # what follows the last line end
        return [_unquoted(fields[index :: self.width]) for index in range(self.width)]

    def column(self, index: int) -> Values:
        """Numbers and times are never quoted, so they can be picked out once all in quotes is dropped."""
        outside_quotes = b"".join(self.data.split(b'"')[::2]).decode()
        before = "[^,]*+," * index
        wanted_and_rest = r"(.*+)\n" if index == self.width - 1 else r"([^,]*+).*+\n"
        values = re.findall(before + wanted_and_rest, outside_quotes)
        has_null_or_quoted = not all(values)
        return super().column(index) if has_null_or_quoted else values


def _unquoted(fields: list[str]) -> Values:
    if all(fields) and '"' not in "".join(fields):
        return fields
    return [field[1:-1].replace('""', '"') if field.startswith('"') else field or None for field in fields]


def csv_row_sizes(data: bytes) -> Iterator[int]:
    """A line end ends a row unless it is inside quotes, which is so after an odd number of them."""
    size = quotes = 0
    for line in io.BytesIO(data):
        size += len(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            yield size
            size = 0
