"""Splits a request's `Parameters` into names and values that have no types yet."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from connector.model import exact_json
from connector.model.errors import InputError, quoted

SIZE_LIMIT = 64 * 1024

# Every repeat is possessive (*+), so that no text from a request can make a match slow.
_QUOTED = r'"(?:[^"]|"")*+"'
_JSON_ARRAY = r'\[(?:"(?:[^"\\]|\\.)*+"|[^][";=])*+\]'
_QUOTED_LIST = rf'(?:{_QUOTED}|[^",;\r\n]*+)(?:[ \t]*+,[ \t]*+(?:{_QUOTED}|[^",;\r\n]*+))*+'
# A name, its value, and the separators before the next pair.
_PAIR = re.compile(
    rf"([^=;\r\n]*+)=[ \t]*+({_JSON_ARRAY}|{_QUOTED_LIST}|[^;\r\n]*+)[ \t]*+(?:[;\r\n][;\s]*+|\Z)"
)
# One item of a list, and the comma after it.
_ITEM = re.compile(rf'\s*+({_QUOTED}|[^",][^,]*+|)\s*+(,|\Z)')
# What looks like a further `name=` inside a value: the sign before it, if any, and the name.
_ANOTHER_PAIR = re.compile(r"(?:([,&|])\s*+|\s)([A-Za-z_]\w*+)\s*+=")


class Typed(str):
    """A value as it was typed after `name=`: its quotes and commas still have a meaning."""

    __slots__ = ()

    def whole(self) -> str:
        """As one value, without the quotes around it."""
        if not self.startswith('"'):
            return str(self)
        if not re.fullmatch(_QUOTED, self):
            raise InputError(f'{quoted(self)} has a stray double quote. Inside quotes, write one as "".')
        return self[1:-1].replace('""', '"')


def split_list(text: str) -> list[Any]:
    """Reads a JSON array, or items separated by commas."""
    text = text.strip()
    if text.startswith("["):
        items: list[Any] = exact_json.loads(text)
        return items
    items, position = [], 0
    while text:
        match = _ITEM.match(text, position)
        if not match or not match[1]:
            raise InputError(f"{quoted(text)} has an empty item or a stray double quote.")
        items.append(Typed(match[1].strip()).whole())
        if not match[2]:
            break
        position = match.end()
    return items


def without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    seen: set[str] = set()
    for name, value in pairs:
        if name.lower() in seen:
            raise InputError(f"parameter {quoted(name)} is given twice.")
        seen.add(name.lower())
        values[name] = value
    return values


def split_parameters(text: str, declared: Collection[str] = ()) -> dict[str, Any]:
    """Reads a JSON object, or `name=value` pairs separated by `;` or line ends."""
    if len(text) > SIZE_LIMIT or len(text.encode(errors="replace")) > SIZE_LIMIT:
        raise InputError("they are larger than the limit of 64 KiB.")
    text = text.strip().strip(";\ufeff").strip()
    if text.startswith("{"):
        values: dict[str, Any] = exact_json.loads(text, without_repeats)
        return values
    names = {name.lower() for name in declared}
    pairs, position = [], 0
    while position < len(text):
        match = _PAIR.match(text, position)
        if not match or not match[1].strip():
            raise InputError(
                f"{quoted(text[position:])} is not name=value. "
                "Give a JSON object, or name=value pairs separated by ; or line ends."
            )
        name, value = match[1].strip(), match[2].strip()
        _refuse_joined_pairs(name, value, names)
        pairs.append((name, Typed(value)))
        position = match.end()
    return without_repeats(pairs)


def _refuse_joined_pairs(name: str, value: str, declared: set[str]) -> None:
    """`a=1, b=2` must not pass as one parameter with a long value."""
    if "=" not in value:
        return
    outside_quotes = " ".join(re.sub(_QUOTED, '""', value).split())
    for other in _ANOTHER_PAIR.finditer(outside_quotes):
        separator, other_name = other.groups()
        if separator or other_name.lower() in declared:
            raise InputError(
                f"parameter {quoted(name)} seems to run into {quoted(other_name)}. "
                "Separate pairs with ; or put the value in double quotes."
            )
