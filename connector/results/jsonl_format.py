"""JSON Lines: an object a row, with every digit of every number."""

import re
from collections.abc import Sequence
from json.encoder import encode_basestring as json_string
from types import NoneType
from typing import Any

from connector.model.formats import Encoding
from connector.results.lines import LineEncoder, LineFile, Lines
from connector.results.spelling import TRUTHS, kind_of_type, spell_column, spell_json
from connector.results.table import Batch, Column, Kind, Table

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_OFFSET_IN_HOURS = re.compile(r":\d\d(\.\d+)?[+-]\d\d$")


def _number(text: str) -> str:
    """JSON has no number for NaN or an infinity."""
    return text if _JSON_NUMBER.fullmatch(text) else json_string(text)


def _boolean(text: str) -> str:
    if text not in TRUTHS:
        return json_string(text)
    return "true" if TRUTHS[text] else "false"


def _document(text: str) -> str:
    return text.replace("\n", " ").replace("\r", " ") if text.strip() else json_string(text)


def _timestamp(text: str) -> str:
    minutes = ":00" if _OFFSET_IN_HOURS.search(text) else ""
    return json_string(text.replace(" ", "T", 1) + minutes)


_AS_JSON = {
    Kind.INTEGER: _number,
    Kind.DECIMAL: _number,
    Kind.FLOAT: _number,
    Kind.BOOLEAN: _boolean,
    Kind.JSON: _document,
    Kind.TIMESTAMP: _timestamp,
    Kind.TIMESTAMPTZ: _timestamp,
}


def _json_values(values: Sequence[Any], declared: Kind | None) -> list[str]:
    if declared is Kind.JSON:  # a driver may have parsed it already
        return [_document(value) if isinstance(value, str) else spell_json(value) for value in values]
    types = set(map(type, values))
    texts = spell_column(values, types)
    converters = {
        value_type: _AS_JSON.get(declared or kind_of_type(value_type), json_string)
        for value_type in types - {NoneType}
    }
    return [
        "null" if text is None else converters[type(value)](text)
        for value, text in zip(values, texts, strict=True)
    ]


def _members(column: Column, values: Sequence[Any], before: str, after: str) -> list[str]:
    start = f"{before}{json_string(column.name)}:"
    return [f"{start}{text}{after}" for text in _json_values(values, column.kind)]


def jsonl_file(table: Table) -> LineFile:
    encoder = LineEncoder(table.columns, ",", "\n", Encoding())
    last = len(table.columns) - 1

    def lines(batch: Batch) -> Lines:
        fields = []
        for index, values in enumerate(zip(*batch, strict=True)):
            before = "{" if index == 0 else ""
            after = "}" if index == last else ""
            fields.append(_members(table.columns[index], values, before, after))
        return encoder.encode(fields)

    return LineFile(b"", map(lines, table.batches))
