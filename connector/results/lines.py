"""Rows as lines of bytes: what CSV, JSON Lines and text have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from connector.model.errors import InputError, quoted
from connector.model.formats import Encoding
from connector.results.table import Column

_LARGE_BLOCK_BYTES = 256 * 1024


@dataclass(frozen=True)
class LineBlock:
    """Some whole rows, as they go into a file."""

    data: bytes
    count: int
    # The size of each row, in bytes. It is worked out only where a file is cut among these rows.
    sizes: Callable[[], Iterable[int]]

    def boundaries(self) -> list[int]:
        """Where each row starts, and where the last one ends."""
        return list(accumulate(self.sizes(), initial=0))


@dataclass(frozen=True)
class LineFile:
    """A result in a format of lines. Each of its parts starts with the header."""

    header: bytes
    blocks: Iterable[LineBlock]


class LineEncoder:
    """Turns fields that are ready to be written into lines of bytes."""

    def __init__(self, columns: Sequence[Column], delimiter: str, line_end: str, encoding: Encoding) -> None:
        self._columns = columns
        self._delimiter = delimiter
        self._line_end = line_end
        self._encoding = encoding

    def encode(self, fields: Sequence[Sequence[str]]) -> LineBlock:
        """`fields` has a list for each column, with a text for each row."""
        return self.encode_lines(map(self._delimiter.join, zip(*fields, strict=True)), fields)

    def encode_lines(self, lines: Iterable[str], fields: Sequence[Sequence[str]]) -> LineBlock:
        """For lines that the caller has made of these fields."""
        try:
            encoded = self._encode_each(lines)
        except UnicodeError:
            self._name_the_column(fields)
            raise
        ending = self._line_end.encode(self._encoding.codec)
        data = ending.join([*encoded, b""])
        return LineBlock(data, len(encoded), lambda: [len(line) + len(ending) for line in encoded])

    def _encode_each(self, lines: Iterable[str]) -> list[bytes]:
        """One by one, since a single wide character would make all of a joined text slow to encode."""
        if self._encoding.codec == "utf-8":
            return list(map(str.encode, lines))
        return [encode_exactly(line, self._encoding) for line in lines]

    def _name_the_column(self, fields: Sequence[Sequence[str]]) -> None:
        for column, texts in zip(self._columns, fields, strict=True):
            character = first_lacking("".join(texts), self._encoding)
            if character is None:
                continue
            code = f"U+{ord(character):04X}"
            if "\ud800" <= character <= "\udfff":
                raise InputError(
                    f"the source gave text that isn't valid Unicode, in column {quoted(column.name)}: "
                    f"{code} is half of a character."
                )
            raise InputError(
                f"column {column.name} holds {quoted(character)} ({code}), which {self._encoding.charset} "
                "lacks. Set csv.encoding to utf-8, or replace the character in the query."
            )


def encode_exactly(text: str, encoding: Encoding) -> bytes:
    """Raises UnicodeError rather than change a character, as Shift JIS would turn ¥ into a backslash."""
    data = text.encode(encoding.codec)
    if not encoding.codec.startswith("utf-") and data.decode(encoding.codec) != text:
        raise UnicodeError(f"{encoding.charset} would change the text")
    return data


def first_lacking(text: str, encoding: Encoding) -> str | None:
    """The first character that the encoding can't hold, if there is one."""
    with suppress(UnicodeError):
        encode_exactly(text, encoding)
        return None
    for character in dict.fromkeys(text):
        try:
            encode_exactly(character, encoding)
        except UnicodeError:
            return character
    return None


def in_large_blocks(blocks: Iterable[LineBlock]) -> Iterator[LineBlock]:
    """Joins small blocks, since large ones compress better."""
    waiting: list[LineBlock] = []
    size = 0
    for block in blocks:
        waiting.append(block)
        size += len(block.data)
        if size >= _LARGE_BLOCK_BYTES:
            yield _joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(blocks: Sequence[LineBlock]) -> LineBlock:
    if len(blocks) == 1:
        return blocks[0]
    return LineBlock(
        data=b"".join([block.data for block in blocks]),
        count=sum(block.count for block in blocks),
        sizes=lambda: (size for block in blocks for size in block.sizes()),
    )
