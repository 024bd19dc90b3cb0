"""CSV as `COPY … CSV HEADER` writes it, or in the dialect that the `csv.*` keys describe.

`csv.writer` can't tell NULL from the empty string. Working a column at a time keeps most of the
loop inside C, which makes this faster too.
"""

from collections.abc import Callable, Sequence
from functools import partial

from connector.model.date_patterns import DatePattern
from connector.model.formats import CsvDialect
from connector.results.blocks import columns_of
from connector.results.copied import CopiedCsv, csv_row_sizes
from connector.results.lines import LineBlock, LineEncoder, LineFile
from connector.results.spelling import TRUTHS, spell_column
from connector.results.table import Batch, Column, Kind, Table

# Turns values of one kind from PostgreSQL's spelling into the dialect's.
Respell = Callable[[Sequence[str]], Sequence[str]]

_MOST_REMEMBERED = 20_000


def _remembering(respell: Respell) -> Respell:
    """For dates, since even a large result has few different ones."""
    known: dict[str, str] = {}

    def look_up(texts: Sequence[str]) -> list[str]:
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        unknown = list(set(texts).difference(known))
        known.update(zip(unknown, respell(unknown), strict=True))
        return list(map(known.__getitem__, texts))

    return look_up


def _respellings(dialect: CsvDialect) -> dict[Kind, Respell]:
    """Only for the kinds that the dialect spells in its own way."""

    def numbers(texts: Sequence[str]) -> list[str]:
        return [text.replace(".", dialect.decimal) for text in texts]

    def booleans(texts: Sequence[str]) -> list[str]:
        yes, no = dialect.boolean
        words = {text: yes if truth else no for text, truth in TRUTHS.items()}
        return list(map(words.get, texts, texts))

    respellings: dict[Kind, Respell] = {}
    if dialect.decimal != CsvDialect.decimal:
        respellings[Kind.DECIMAL] = respellings[Kind.FLOAT] = numbers
    if dialect.boolean != CsvDialect.boolean:
        respellings[Kind.BOOLEAN] = booleans
    if dialect.date:
        respellings[Kind.DATE] = _remembering(DatePattern(dialect.date).apply)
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
        return mark + self._encode([self._quoted([column.name]) for column in self._columns]).data

    def lines(self, batch: Batch) -> LineBlock:
        if self._is_plain and isinstance(batch, CopiedCsv):
            return LineBlock(batch.data, len(batch), partial(csv_row_sizes, batch.data))
        fields = [
            spell_column(values, column.kind, self._fields, self._dialect.null)
            for column, values in zip(self._columns, columns_of(batch), strict=True)
        ]
        return self._encode(fields)

    def _encode(self, fields: list[Sequence[str]]) -> LineBlock:
        if len(fields) == 1 and "\\." in fields[0]:  # alone on a line, this would end a COPY FROM
            fields = [['"\\."' if field == "\\." else field for field in fields[0]]]
        return self._encoder.encode(fields)

    def _fields(self, kind: Kind, texts: Sequence[str]) -> Sequence[str]:
        respell = self._respellings.get(kind)
        return self._quoted(respell(texts) if respell else texts)

    def _quoted(self, texts: Sequence[str]) -> Sequence[str]:
        """A value that looks like NULL is always quoted."""
        delimiter, null = self._dialect.delimiter, self._dialect.null
        if self._dialect.quote == "all":
            return list(map(_in_quotes, texts))
        joined = "".join(texts)
        if not (delimiter in joined or '"' in joined or "\n" in joined or "\r" in joined or null in texts):
            return texts
        fields = []
        for text in texts:
            if '"' in text:
                fields.append(_in_quotes(text))
            elif delimiter in text or "\n" in text or "\r" in text or text == null:
                fields.append(f'"{text}"')
            else:
                fields.append(text)
        return fields


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def csv_file(table: Table, dialect: CsvDialect) -> LineFile:
    writer = CsvWriter(table.columns, dialect)
    return LineFile(writer.header(), map(writer.lines, table.batches))


def csv_lines(rows: Batch) -> bytes:
    """Rows as plain CSV, with no header."""
    if not rows:
        return b""
    columns = [Column(str(number)) for number in range(1, len(rows[0]) + 1)]
    return CsvWriter(columns, CsvDialect()).lines(rows).data
