"""JSON whose numbers keep every digit."""

import json
from collections.abc import Callable
from typing import Any

from connector.model.errors import InputError


class Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


class WithRepeats(dict[str, Any]):
    """An object that names a member twice. Written out again, it still does."""

    pairs: list[tuple[str, Any]]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    repeating = WithRepeats(members)
    repeating.pairs = pairs
    return repeating


def loads(text: str | bytes | bytearray, pairs: Callable[[list[tuple[str, Any]]], Any] = _object) -> Any:
    """Each number comes as a `Number`. `pairs` builds an object from its members."""
    try:
        return json.loads(
            text, parse_int=Number, parse_float=Number, parse_constant=str, object_pairs_hook=pairs
        )
    except RecursionError:
        raise InputError("the JSON is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"the JSON can't be read: {error}.") from None


def dumps(value: Any) -> str:
    try:
        return _dump(value)
    except RecursionError:
        raise InputError("the JSON is nested too deeply.") from None


quote: Callable[[Any], str] = json.JSONEncoder(ensure_ascii=False).encode


def _dump(value: Any) -> str:
    if isinstance(value, Number):
        return value
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, WithRepeats) else value.items()
        return "{" + ",".join([f"{quote(key)}:{_dump(item)}" for key, item in pairs]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_dump(item) for item in value]) + "]"
    return quote(value)
