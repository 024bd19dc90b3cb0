"""CSV as `COPY … CSV HEADER` writes it, or in the dialect that the `csv.*` keys describe.

`csv.writer` can't tell NULL from the empty string. Working a column at a time keeps most of the
loop inside C, which makes this faster too.
"""

from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, cast

from connector.model.date_patterns import DatePattern
from connector.model.formats import CsvDialect
from connector.results.lines import LineEncoder, LineFile, Lines
from connector.results.spelling import TRUTHS, kind_of_type, spell_column
from connector.results.table import Batch, Column, Kind, Table

# Turns values of one kind from PostgreSQL's spelling into the dialect's.
Respell = Callable[[Sequence[str]], Sequence[str]]


def _respellings(dialect: CsvDialect) -> dict[Kind, Respell]:
    """Only for the kinds that the dialect spells in its own way."""

    def numbers(texts: Sequence[str]) -> list[str]:
        return [text.replace(".", dialect.decimal) for text in texts]

    yes, no = dialect.boolean
    words = {text: yes if truth else no for text, truth in TRUTHS.items()}

    def booleans(texts: Sequence[str]) -> list[str]:
        return [words.get(text, text) for text in texts]

    respellings: dict[Kind, Respell] = {}
    if dialect.decimal != CsvDialect.decimal:
        respellings[Kind.DECIMAL] = respellings[Kind.FLOAT] = numbers
    if dialect.boolean != CsvDialect.boolean:
        respellings[Kind.BOOLEAN] = booleans
    if dialect.date:
        respellings[Kind.DATE] = DatePattern(dialect.date).apply
    if dialect.timestamp:
        respellings[Kind.TIMESTAMP] = respellings[Kind.TIMESTAMPTZ] = DatePattern(dialect.timestamp).apply
    return respellings


class CsvWriter:
    """Writes the rows of one table in one dialect."""

    def __init__(self, columns: Sequence[Column], dialect: CsvDialect) -> None:
        self._columns = columns
        self._dialect = dialect
        self._is_plain = dialect.is_plain
        self._respellings = _respellings(dialect)
        self._encoder = LineEncoder(columns, dialect.delimiter, dialect.line_end, dialect.encoding)

    def header(self) -> bytes:
        """All that comes before the first row."""
        mark = self._dialect.encoding.byte_order_mark
        if not self._dialect.header:
            return mark
        return mark + self._encode([self._quoted([column.name], False) for column in self._columns]).data

    def lines(self, batch: Batch) -> Lines:
        columns = zip(self._columns, zip(*batch, strict=True), strict=True)
        return self._encode([self._fields(values, column.kind) for column, values in columns])

    def _encode(self, fields: list[Sequence[str]]) -> Lines:
        if len(fields) == 1 and "\\." in fields[0]:  # alone on a line, this would end a COPY FROM
            fields = [['"\\."' if field == "\\." else field for field in fields[0]]]
        return self._encoder.encode(fields)

    def _fields(self, values: Sequence[Any], declared: Kind | None) -> Sequence[str]:
        types = set(map(type, values))
        texts = spell_column(values, types)
        if self._is_plain and types <= {int, float}:
            return cast(Sequence[str], texts)
        for value_type in types - {NoneType}:
            respell = self._respellings.get(declared or kind_of_type(value_type))
            if respell and len(types) == 1:
                texts = respell(cast(Sequence[str], texts))
            elif respell:
                texts = _respell_some(respell, texts, [type(value) is value_type for value in values])
        return self._quoted(texts, NoneType in types)

    def _quoted(self, texts: Sequence[str | None], has_null: bool) -> Sequence[str]:
        """NULL is never quoted, and a value that looks like it always is."""
        delimiter, null = self._dialect.delimiter, self._dialect.null
        if self._dialect.quote == "all":
            return [null if text is None else _in_quotes(text) for text in texts]
        joined = "".join(filter(None, texts))
        if delimiter in joined or '"' in joined or "\n" in joined or "\r" in joined or null in texts:
            fields = []
            for text in texts:
                if text is None:
                    fields.append(null)
                elif '"' in text:
                    fields.append(_in_quotes(text))
                elif delimiter in text or "\n" in text or "\r" in text or text == null:
                    fields.append(f'"{text}"')
                else:
                    fields.append(text)
            return fields
        if has_null:
            return [null if text is None else text for text in texts]
        return cast(Sequence[str], texts)


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _respell_some(respell: Respell, texts: Sequence[Any], chosen: Sequence[bool]) -> list[str | None]:
    """For a column with NULLs, or one from SQLite or JSON that mixes numbers with text."""
    pairs = list(zip(texts, chosen, strict=True))
    respelled = iter(respell([text for text, is_chosen in pairs if is_chosen]))
    return [next(respelled) if is_chosen else text for text, is_chosen in pairs]


def csv_file(table: Table, dialect: CsvDialect) -> LineFile:
    writer = CsvWriter(table.columns, dialect)
    return LineFile(writer.header(), map(writer.lines, table.batches))


def csv_lines(rows: Batch) -> bytes:
    """Rows as plain CSV, with no header."""
    if not rows:
        return b""
    columns = [Column(str(number)) for number in range(1, len(rows[0]) + 1)]
    return bytes(CsvWriter(columns, CsvDialect()).lines(rows).data)
