"""Reads a CSV file of requests, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from connector.support.text import decode
from platform_stub.errors import Invalid, about
from platform_stub.requests.queue import NewRequest, check_connector_name
from platform_stub.times import parse_time

MAX_SIZE = 8 * 1024 * 1024
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_PARAMETER_NAME = re.compile(r"[^\W\d]\w*")
_TOTAL = re.compile(r"(sub|grand )?totals?:?", re.IGNORECASE)
_OWN_COLUMNS = {
    "query": "query",
    "queryname": "query",
    "at": "at",
    "executiontime": "at",
    "executiondatetime": "at",
    "connector": "connector",
    "connectorname": "connector",
    "parameters": "parameters",
}


@dataclass(frozen=True)
class _Header:
    delimiter: str
    line: int
    columns: list[str]

    @property
    def is_names(self) -> bool:
        return all(_PARAMETER_NAME.fullmatch(column) for column in self.columns if column)

    @property
    def likelihood(self) -> tuple[bool, int]:
        return "query" in self.columns, _filled(self.columns)


def read_sheet(content: bytes, defaults: NewRequest) -> list[NewRequest]:
    """A request for each row. Columns other than query, at, connector and parameters are parameters."""
    if len(content) > MAX_SIZE:
        raise Invalid(f"the file is larger than {MAX_SIZE >> 20} MiB; split it")
    with about():
        text = decode(content)
    text = re.sub(r'\A"?sep=."?(?=\n)', "", text)  # Excel's hint, which the header itself also gives
    header = _find_header(text, has_default_query=bool(defaults.query))
    requests = []
    for line, cells in _rows(text, header.delimiter, strict=True):
        if line > header.line and [_column(cell) for cell in cells] != header.columns:
            try:
                requests.append(_request(header, cells, defaults))
            except Invalid as error:
                raise Invalid(f"line {line}: {error}") from None
    if not requests:
        raise Invalid(f"there are no rows below the header on line {header.line}")
    return requests


def _rows(text: str, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of its first line. Blank rows and ruled lines are left out."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for row in reader:
            if "".join(cells := [cell.strip() for cell in row]).strip("-=`"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Invalid(f"line {line}: {error}; check its quotes") from None


def _find_header(text: str, has_default_query: bool) -> _Header:
    candidates = [header for delimiter in _DELIMITERS if (header := _header_with(text, delimiter))]
    header = max(candidates, key=lambda candidate: candidate.likelihood, default=None)
    if header is None or not (has_default_query or "query" in header.columns):
        raise Invalid(
            "found no header. It needs a column `query`, unless the command names the query; "
            "its other columns are at, connector, parameters, or a parameter's name"
        )
    names = [column for column in header.columns if column]
    for name in names:
        if not _PARAMETER_NAME.fullmatch(name):
            raise Invalid(f"line {header.line}: the column {name!r} is not a parameter's name")
        if names.count(name) > 1:
            raise Invalid(f"line {header.line}: the column {name} is there twice")
    return header


def _header_with(text: str, delimiter: str) -> _Header | None:
    rows = [
        _Header(delimiter, line, [_column(cell) for cell in cells])
        for line, cells in islice(_rows(text, delimiter), _HEADER_WITHIN)
    ]
    if with_query := [row for row in rows if "query" in row.columns]:
        return with_query[0]
    # Without that landmark a row of values can pass for a header, so only what is surely a title is skipped.
    for position, row in enumerate(rows):
        if not _is_title(row, rows[position + 1 :]):
            return row if row.is_names or _filled(row.columns) > 1 else None
    return None


def _is_title(row: _Header, below: list[_Header]) -> bool:
    if _filled(row.columns) > 1 or not below:
        return False
    stands_apart = below[0].line > row.line + 1 or len(row.columns) > 1
    if row.is_names:
        return stands_apart and _filled(below[0].columns) > 1
    is_comment = row.columns[0].startswith("#")
    return stands_apart or is_comment or any(_filled(other.columns) > 1 for other in below)


def _column(cell: str) -> str:
    return _OWN_COLUMNS.get(re.sub(r"[\s_]", "", cell.lower()), cell.lower())


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _request(header: _Header, cells: list[str], defaults: NewRequest) -> NewRequest:
    if _TOTAL.fullmatch(cells[0]) and _filled(cells) < _filled(header.columns):
        raise Invalid("this looks like a row of totals; remove it")
    values = {}
    for position, cell in enumerate(cells):
        column = header.columns[position] if position < len(header.columns) else ""
        if cell and not column:
            raise Invalid(
                f"{cell[:40]!r} has no column in the header on line {header.line}. "
                f"Put quotes around a value that contains {header.delimiter!r}, and remove any title"
            )
        if cell:
            values[column] = cell
    request = replace(
        defaults,
        query=values.pop("query", defaults.query),
        connector=check_connector_name(values.pop("connector", defaults.connector)),
        at=parse_time(values.pop("at"), "at") if "at" in values else defaults.at,
    )
    if not request.query:
        raise Invalid("it is empty", "query")
    written = values.pop("parameters", "")
    shared = defaults.parameters if isinstance(defaults.parameters, Mapping) else {}
    named = {**{name.lower(): value for name, value in shared.items()}, **values}
    if written and named:
        raise Invalid(f"use either this column or named values ({', '.join(named)}), not both", "parameters")
    return replace(request, parameters=written or named)
