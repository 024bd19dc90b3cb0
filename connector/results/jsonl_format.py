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
from connector.results.lines import LineBlock, LineEncoder, LineFile
from connector.results.spelling import TRUTHS, joined_text, spell_column, spell_json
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
    looks_like_numbers = len(listed.translate(_WITHOUT_NUMBERS)) == len(texts) - 1  # the commas
    with suppress(orjson.JSONDecodeError):
        if looks_like_numbers and orjson.loads(f"[{listed}]"):
            return texts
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
    """As ISO 8601 has them. If all are alike, they are rewritten as one text."""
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


def _need_only_quotes(values: Values, declared: Kind | None) -> bool:
    """Whether all are strings in which JSON escapes nothing."""
    if declared is None or declared in _AS_JSON:
        return False
    joined = joined_text(values)
    return joined is not None and joined.isascii() and len(orjson.dumps(joined)) == len(joined) + 2


def jsonl_file(table: Table) -> LineFile:
    encoder = LineEncoder(table.columns, ",", "\n", Encoding())

    def lines(batch: Batch) -> LineBlock:
        fields = []
        pieces: list[Iterable[str]] = []  # each column's values, and what stands between them in every line
        before = "{"
        for column, values in zip(table.columns, columns_of(batch), strict=True):
            quote = '"' if _need_only_quotes(values, column.kind) else ""
            fields.append(values if quote else _json_values(values, column.kind))
            pieces += [repeat(f"{before}{json_string(column.name)}:{quote}"), fields[-1]]
            before = f"{quote},"
        pieces.append(repeat(before.removesuffix(",") + "}"))
        return encoder.encode_lines(map("".join, zip(*pieces, strict=False)), fields)

    return LineFile(b"", map(lines, table.batches))
