"""Builds the URL of each page."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from requests.utils import parse_header_links

from connector.model.errors import InputError, quoted
from connector.model.parameters import as_text
from connector.model.templates import PLACEHOLDER
from connector.net.http import Reply
from connector.net.urls import resolve
from connector.sources.base import SourceError
from connector.sources.rest.documents import MISSING, find, members

_NO_MORE = (MISSING, None, "", False)
_POINTS_ON = re.compile(r"(^|[._])next_?(page|link|url|cursor|token|offset|page_?token)?$", re.IGNORECASE)
_USUAL_LINKS = ("@odata.nextLink", "next", "links.next")


def first_url(base: str, template: str, values: Mapping[str, Any]) -> str:
    """A pair in the query string whose optional parameter is left out is dropped."""
    path, _, query = template.partition("?")
    root, _, fixed_query = base.partition("?")
    filled = PLACEHOLDER.sub(lambda name: _segment(name[1], values[name[1]]), path)
    pairs = [
        PLACEHOLDER.sub(lambda name: _escaped(values[name[1]]), pair)
        for pair in query.split("&")
        if all(values[name] is not None for name, _ in PLACEHOLDER.findall(pair))
    ]
    url = f"{root.rstrip('/')}/{filled.lstrip('/')}" if filled else root
    return "?".join(filter(None, [url, "&".join(filter(None, [fixed_query, *pairs]))]))


def _escaped(value: Any) -> str:
    return ",".join(quote(as_text(item), safe="") for item in (value if isinstance(value, list) else [value]))


def _segment(name: str, value: Any) -> str:
    # Many servers decode %2F before they route, so escaping alone doesn't keep a value in its place.
    texts = [] if value is None else list(map(as_text, value if isinstance(value, list) else [value]))
    if not texts or any(re.search(r"^\.{0,2}(;|$)|[/\\]", text) for text in texts):
        shown = quoted(",".join(texts))
        raise SourceError(
            f"parameter {name} is part of a path, so it can't be empty, dots or have a slash: {shown}."
        )
    return _escaped(value)


class Pager:
    def __init__(self, plan: Mapping[str, Any], url: str) -> None:
        self._plan, self._mode = plan, plan["paging"]
        if plan["paging.size"]:
            url = _with_pair(url, plan["paging.size_parameter"], plan["paging.size"])
        self._base = url
        self._position = int(self._mode == "page") if plan["paging.start"] is None else plan["paging.start"]
        self.first = self._at(self._position) if self._mode in ("offset", "page") else url

    def _at(self, position: object) -> str:
        return _with_pair(self._base, self._plan["paging.parameter"] or self._mode, position)

    def after(self, reply: Reply, document: Any, row_count: int) -> str | None:
        if self._mode in ("offset", "page"):
            # Only an empty page ends it: a server may give fewer rows than were asked for.
            self._position += row_count if self._mode == "offset" else 1
            return self._at(self._position) if row_count else None
        if self._mode == "none":
            return None
        if self._mode == "cursor":
            cursor = find(document, self._plan["paging.next"])
            following = None if cursor in _NO_MORE else self._at(cursor)
        else:
            following = self._link(reply, document)
        if not following and find(document, self._plan["paging.next"] or "") is MISSING:
            _refuse_unread_pages(document)
        return following

    def _link(self, reply: Reply, document: Any) -> str | None:
        places = [self._plan["paging.next"]] if self._plan["paging.next"] else _USUAL_LINKS
        links = [find(document, place) for place in places] + [
            link["url"]
            for link in parse_header_links(reply.headers.get("Link", ""))
            if "next" in link.get("rel", "").lower().split()
        ]
        link = next((link for link in links if link not in _NO_MORE), None)
        if link is None:
            return None
        if not self._mode:
            raise SourceError(
                "the reply links to a next page. Set paging = link to follow it, or paging = none."
            )
        if not isinstance(link, str):
            raise SourceError("the link to the next page is not text. Set paging.next to where its URL is.")
        try:
            return resolve(reply.url, link)
        except InputError as error:
            raise SourceError(f"a page links to the next, but {error}") from None


def _refuse_unread_pages(document: Any) -> None:
    """A mistake in the paging keys would otherwise look like the last page."""
    for path, value in members(document):
        if _POINTS_ON.search(path) and (value is True or (isinstance(value, str) and value not in ("", "0"))):
            raise SourceError(
                f"the reply's {quoted(path)} points to more rows. Set paging and paging.next to read them, "
                "or paging = none."
            )


def _with_pair(url: str, name: str, value: object) -> str:
    return f"{url}{'&' if '?' in url else '?'}{name}={quote(str(value), safe='')}"
