"""CSV as `COPY … CSV HEADER` writes it.

`csv.writer` can't tell NULL from the empty string. Working a column at a time keeps most of the
loop inside C, which makes this faster too.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from connector.results.spelling import spell, spell_float
from connector.results.table import Batch, Table


def _text_fields(values: Sequence[str | None], has_null: bool) -> Iterable[str]:
    joined = "".join(filter(None, values))
    if "," in joined or '"' in joined or "\n" in joined or "\r" in joined:
        return [
            ""
            if text is None
            else '"' + text.replace('"', '""') + '"'
            if '"' in text
            else f'"{text}"'
            if "," in text or "\n" in text or "\r" in text or not text
            else text
            for text in values
        ]
    if has_null or "" in values:
        return ["" if text is None else text or '""' for text in values]
    return values  # type: ignore[return-value]


def _fields(values: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, values))
    if types == {int}:
        return map(repr, values)
    if types == {float}:
        # Python and PostgreSQL agree on every finite float that isn't whole or huge.
        return [
            repr(value) if value % 1 > 0 and -1e15 < value < 1e15 else spell_float(value) for value in values
        ]
    if not types <= {str, type(None)}:
        values = [None if value is None else spell(value) for value in values]
    return _text_fields(values, type(None) in types)


def csv_lines(rows: Batch) -> bytes:
    columns = [_fields(values) for values in zip(*rows, strict=True)]
    if len(columns) == 1:  # alone on a line, this would end a COPY FROM
        columns[0] = ['"\\."' if field == "\\." else field for field in columns[0]]
    return ("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").encode()


def write_csv(table: Table, write: Callable[[bytes], object]) -> None:
    write(csv_lines([[column.name for column in table.columns]]))
    for batch in table.batches:
        write(csv_lines(batch))
