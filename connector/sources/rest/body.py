"""The JSON that a POST sends.

The template is parsed when the query is loaded, and values go into the parsed tree. So no value is ever
read as JSON, and none can change the body's shape.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from connector.model import exact_json
from connector.model.errors import InputError
from connector.model.exact_json import Number
from connector.model.parameters import Parameter, as_text
from connector.sources.rest.placeholders import AMID_BRACES, Values, checked_amid_braces, kept_in_quotes

_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*+"|{AMID_BRACES.pattern}')
# Starts the string that stands in for a bare placeholder, so that the template parses as JSON.
_BARE = "\ud800"


@dataclass(frozen=True)
class BodyTemplate:
    """`text` is as it was written, and `tree` is its JSON."""

    text: str
    tree: Any

    @classmethod
    def parse(cls, text: str, parameters: Collection[Parameter]) -> "BodyTemplate":
        try:
            text = checked_amid_braces("body", text, parameters)
        except InputError as error:
            raise InputError(
                f"{error} If the braces are meant as text, put a space after the first."
            ) from None
        try:
            tree = exact_json.loads(_STRING_OR_PLACEHOLDER.sub(_as_json_string, text), pairs=_object)
        except InputError as error:
            raise InputError(f'body: {error} Write it like {{"day": {{day}}, "unit": "kWh"}}.') from None
        return cls(text, tree)

    def filled(self, values: Values) -> Any:
        """A new tree each time."""
        return _filled(self.tree, values)


def set_member(tree: dict[str, Any], path: str, value: Any) -> None:
    """Sets `a.b.c`, and makes the objects on the way to it."""
    *parents, name = path.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    tree[name] = value


def _as_json_string(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else json.dumps(_BARE + match[0])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise InputError("an object in it names a member twice.")
    if any(map(AMID_BRACES.search, members)):
        raise InputError("a parameter can be a value, but not a member's name.")
    return members


def _filled(node: Any, values: Values) -> Any:
    if isinstance(node, dict):
        return {name: _filled(value, values) for name, value in node.items()}
    if isinstance(node, list):
        return [_filled(item, values) for item in node]
    if not isinstance(node, str) or isinstance(node, Number):
        return node
    if node.startswith(_BARE) and (placeholder := AMID_BRACES.fullmatch(node, pos=1)):
        return _as_json(values.typed(placeholder))
    if values.are_left_out(node):
        return None
    return values.in_text(node, check=kept_in_quotes)


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    is_number = isinstance(value, int | Decimal)
    return Number(as_text(value)) if is_number else as_text(value)
