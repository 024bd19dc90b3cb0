"""JSON Lines: an object a row, with every digit of every number."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from json.encoder import encode_basestring as json_string

import orjson

from connector.model.formats import Encoding
from connector.model.moments import are_usual_moments, shapes_of
from connector.results.blocks import Values, columns_of
from connector.results.lines import LineEncoder, LineFile, Lines
from connector.results.spelling import TRUTHS, spell_column, spell_json
from connector.results.table import Batch, Kind, Table

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_OFFSET_IN_HOURS = re.compile(r":\d\d(\.\d+)?[+-]\d\d$")
_WITHOUT_NUMBERS = str.maketrans("", "", "0123456789+-.eE")
_BOOLEANS = {text: "true" if truth else "false" for text, truth in TRUTHS.items()}


def _strings(texts: Sequence[str]) -> Sequence[str]:
    return list(map(json_string, texts))


def _numbers(texts: Sequence[str]) -> Sequence[str]:
    """JSON has no number for NaN or an infinity."""
    listed = ",".join(texts)
    with suppress(orjson.JSONDecodeError):
        if len(listed.translate(_WITHOUT_NUMBERS)) < len(texts) and orjson.loads(f"[{listed}]"):
            return texts  # only the commas were left, and it is valid JSON
    return [text if _JSON_NUMBER.fullmatch(text) else json_string(text) for text in texts]


def _booleans(texts: Sequence[str]) -> Sequence[str]:
    return [_BOOLEANS.get(text) or json_string(text) for text in texts]


def _document(text: str) -> str:
    return text.replace("\n", " ").replace("\r", " ") if text.strip() else json_string(text)


def _documents(texts: Sequence[str]) -> Sequence[str]:
    return list(map(_document, texts))


def _missing_minutes(timestamp: str) -> str:
    return ":00" if _OFFSET_IN_HOURS.search(timestamp) else ""


def _timestamps(texts: Sequence[str]) -> Sequence[str]:
    shapes = shapes_of(texts)
    endings = set(map(_missing_minutes, shapes))
    if len(endings) > 1 or not are_usual_moments(shapes):
        return [json_string(text.replace(" ", "T", 1) + _missing_minutes(text)) for text in texts]
    closing = endings.pop() + '"'
    joined = '"' + f'{closing}\n"'.join(texts) + closing
    return joined.replace(" ", "T").split("\n")


_AS_JSON: dict[Kind, Callable[[Sequence[str]], Sequence[str]]] = {
    Kind.INTEGER: _numbers,
    Kind.DECIMAL: _numbers,
    Kind.FLOAT: _numbers,
    Kind.BOOLEAN: _booleans,
    Kind.JSON: _documents,
    Kind.TIMESTAMP: _timestamps,
    Kind.TIMESTAMPTZ: _timestamps,
}


def _as_json(kind: Kind, texts: Sequence[str]) -> Sequence[str]:
    return _AS_JSON.get(kind, _strings)(texts)


def _json_values(values: Values, declared: Kind | None) -> Sequence[str]:
    if declared is Kind.JSON:  # a driver may have parsed it already
        return [_document(value) if isinstance(value, str) else spell_json(value) for value in values]
    return spell_column(values, declared, _as_json, null="null")


def jsonl_file(table: Table) -> LineFile:
    encoder = LineEncoder(table.columns, ",", "\n", Encoding())
    names = [json_string(column.name) for column in table.columns]
    openings = [f"{{{names[0]}:", *[f",{name}:" for name in names[1:]]]

    def lines(batch: Batch) -> Lines:
        columns = zip(table.columns, columns_of(batch), strict=True)
        fields = [_json_values(values, column.kind) for column, values in columns]
        pieces: list[Iterable[str]] = []
        for opening, texts in zip(openings, fields, strict=True):
            pieces += [repeat(opening), texts]
        return encoder.encode_lines(map("".join, zip(*pieces, repeat("}"))), fields)

    return LineFile(b"", map(lines, table.batches))
