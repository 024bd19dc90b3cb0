"""JSON Lines: an object a row, with every digit of every number."""

import re
from collections.abc import Callable

from connector.model.exact_json import quote
from connector.results.spelling import kind_of, spell
from connector.results.table import Kind, Table

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def _json_value(value: object, declared: Kind | None) -> str:
    if value is None:
        return "null"
    text = spell(value)
    match declared or kind_of(value):
        case Kind.INTEGER | Kind.DECIMAL | Kind.FLOAT if _JSON_NUMBER.fullmatch(text):
            return text
        case Kind.BOOLEAN:
            return "true" if text == "t" else "false"
        case Kind.JSON:
            return text.replace("\n", " ").replace("\r", " ")
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            return quote(re.sub(r"(:\d\d(?:\.\d+)?[+-]\d\d)$", r"\1:00", text.replace(" ", "T", 1)))
    return quote(text)


def write_jsonl(table: Table, write: Callable[[bytes], object]) -> None:
    members = [(quote(column.name) + ":", column.kind) for column in table.columns]
    for batch in table.batches:
        lines = (
            ",".join(
                [name + _json_value(value, kind) for (name, kind), value in zip(members, row, strict=True)]
            )
            for row in batch
        )
        write("".join([f"{{{line}}}\n" for line in lines]).encode())
