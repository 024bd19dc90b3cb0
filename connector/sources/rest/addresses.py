"""Builds a query's URL."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from connector.model.errors import quoted
from connector.model.templates import PLACEHOLDER
from connector.sources.base import SourceError
from connector.sources.rest.placeholders import Values, kept_in_quotes, quote_around

# Many servers decode %2F before they route, so escaping alone doesn't keep a value in its place.
_LEAVES_ITS_SEGMENT = re.compile(r"^\.{0,2}(;|$)|[/\\]")
# OData's $filter=name eq '…' and Meters('…').
_ODATA = re.compile(r"^\$\w+=|\w\((\w+=)?'")


def query_url(base: str, template: str, values: Values) -> str:
    """A pair in the query string whose optional parameter is left out is dropped."""
    root, _, fixed_pairs = base.partition("?")
    path, _, query = template.partition("?")
    url = root
    if path:
        filled = PLACEHOLDER.sub(lambda placeholder: _in_path(placeholder, values), path)
        url = f"{root.rstrip('/')}/{filled.lstrip('/')}"
    pairs = [fixed_pairs]
    for pair in query.split("&"):
        if all(values.typed(placeholder) is not None for placeholder in PLACEHOLDER.finditer(pair)):
            pairs.append(PLACEHOLDER.sub(lambda placeholder: _escaped(placeholder, values), pair))
    return _joined(url, pairs)


def with_pairs(url: str, pairs: Mapping[str, str]) -> str:
    """Sets these pairs in the query string, in place of any of the same name."""
    address, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if unquote(pair.partition("=")[0]) not in pairs]
    added = [f"{name}={quote(value, safe='')}" for name, value in pairs.items()]
    return _joined(address, kept + added)


def _joined(address: str, pairs: list[str]) -> str:
    query = "&".join(filter(None, pairs))
    return f"{address}?{query}" if query else address


def _escaped(placeholder: re.Match[str], values: Values) -> str:
    texts = values.texts(placeholder)
    if quote_around(placeholder) == "'" and _ODATA.search(placeholder.string):
        texts = [text.replace("'", "''") for text in texts]
    else:
        texts = [kept_in_quotes(placeholder, text) for text in texts]
    return ",".join(quote(text, safe="") for text in texts)


def _in_path(placeholder: re.Match[str], values: Values) -> str:
    texts = values.texts(placeholder)
    if placeholder[2] and texts:  # the slashes in {day:yyyy/MM/dd} are the operator's own
        return ",".join(quote(text, safe="/") for text in texts)
    if not texts or any(map(_LEAVES_ITS_SEGMENT.search, texts)):
        raise SourceError(
            f"parameter {placeholder[1]} is part of a path, so it can't be empty, dots or have a slash: "
            f"{quoted(','.join(texts))}."
        )
    return _escaped(placeholder, values)
