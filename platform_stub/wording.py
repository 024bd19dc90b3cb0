"""How values are put to people, the same in pages and in messages."""

import json
from datetime import UTC, datetime, tzinfo

from connector.model.parameters import Value, as_text

_EXAMPLES = {
    "integer": "1234",
    "decimal": "1234.5",
    "boolean": "true",
    "date": "2026-03-04",
    "timestamp": "2026-03-04T09:30Z",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def as_pairs(parameters: str) -> str:
    """A JSON object as `name=value; …`, which is shorter. Anything else as it is."""
    try:
        values = json.loads(parameters, parse_float=str).items()
    except (ValueError, AttributeError, RecursionError):
        return parameters
    return "; ".join(
        f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}" for name, value in values
    )


def in_words(value: Value, zone: tzinfo = UTC) -> str:
    items = value if isinstance(value, list) else [value]
    local = [item.astimezone(zone) if isinstance(item, datetime) else item for item in items]
    return ", ".join(as_text(item) for item in local if item is not None)


def value_hint(spelled_type: str) -> str:
    """What to type for a parameter of a type such as `list of date`."""
    hint = spelled_type.capitalize()
    if example := _EXAMPLES.get(spelled_type.rpartition(" ")[2]):
        hint += f", like {example}"
    return f"{hint}, separated by commas." if "list of" in spelled_type else f"{hint}."
