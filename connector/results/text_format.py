"""One column's values as lines, for SQL that builds XML or fixed-width records."""

from connector.model.errors import InputError, quoted
from connector.model.formats import CsvDialect
from connector.results.blocks import column_of
from connector.results.lines import LineBlock, LineEncoder, LineFile
from connector.results.spelling import spell_column
from connector.results.table import Batch, Table


def text_file(table: Table, dialect: CsvDialect) -> LineFile:
    if len(table.columns) != 1:
        names = quoted(", ".join(column.name for column in table.columns), 200)
        raise InputError(
            f"format = text writes one column, but the result has {len(table.columns)}: {names}. "
            "Join them into one in the query."
        )
    encoder = LineEncoder(table.columns, "", dialect.line_end, dialect.encoding)

    def lines(batch: Batch) -> LineBlock:
        return encoder.encode([spell_column(column_of(batch, 0), null="")])

    return LineFile(dialect.encoding.byte_order_mark, map(lines, table.batches))
