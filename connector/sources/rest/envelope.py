"""What a reply says about itself: its members outside the rows, and its headers.

APIs agree on few names but on most words, so a name is judged by its words: `hasMore`, `has_more` and
`X-Has-More` are all "has more".
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from connector.model.exact_json import Number
from connector.sources.rest.documents import WHOLE_REPLY


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# For names like nextlink and errcode, which have nothing between their words.
_STEMS = re.compile(
    "next|has|is|more|last|total|count|num|page(?!s(?!ize))|pages|size|link|url|token|cursor"
    "|records?|results?|rows?|items?|errors?|err|code|message|msg|truncated"
)
# Objects that hold facts about the reply, and not data that came along with the rows.
_WRAPPERS = vocabulary(
    "meta metadata paging pagination pager paginator page pages info information header response result "
    "results data status links link cursor cursors query search attributes attr additional context body"
)
# Objects that repeat what we asked, or count something else.
_ASIDES = vocabulary(
    "request params parameters args arguments filter filters criteria echo "
    "facet facets aggregations aggs rate ratelimit quota credits"
)


@lru_cache(maxsize=4096)
def words_of(name: str) -> frozenset[str]:
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        stems = _STEMS.findall(word)
        words += stems if "".join(stems) == word else [word]
    return frozenset(words)


@dataclass(frozen=True)
class Member:
    """A member outside the rows, or a header."""

    path: str
    words: frozenset[str]
    value: Any
    siblings: Mapping[str, Any]  # the object that it is in
    is_about_reply: bool  # it is at the top, beside the rows, or in an object like `meta`
    is_header: bool = False
    is_cursor: bool = False  # `paging.next` names it, so its "NO" is a place, like Norway

    @property
    def number(self) -> int | None:
        return whole_number(self.value)

    @property
    def truth(self) -> bool | None:
        """Its value as a yes or a no, if it is written as one."""
        if self.is_cursor and isinstance(self.value, str):
            return None
        word = str(self.value).lower() if isinstance(self.value, bool | str) else ""
        if word in ("true", "yes", "y"):
            return True
        return False if word in ("false", "no", "n") else None

    @property
    def is_on(self) -> bool:
        return self.truth is True or self.number == 1

    def is_beside(self, words: frozenset[str]) -> bool:
        return any(words_of(name) & words for name in self.siblings)


def whole_number(value: Any) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value):
        return int(value)
    return None


def is_text(value: Any) -> bool:
    return isinstance(value, str) and not isinstance(value, Number)


def members_outside_rows(document: Any, rows_path: str | None, ignored: Collection[str]) -> list[Member]:
    """Shallow ones first. `ignored` has the paths, in lower case, that the operator has vouched for."""
    if isinstance(document, list) and rows_path in (None, WHOLE_REPLY):
        return []
    members = list(_Walk(rows_path or "", ignored).inside(document, "", is_about_reply=True))
    return sorted(members, key=lambda member: member.path.count("."))


def header_members(headers: Mapping[str, str], ignored: Collection[str]) -> list[Member]:
    members = []
    for name, value in headers.items():
        words = words_of(name) - {"x"}
        if name.lower() not in ignored and not words & (_ASIDES - {"request"}):
            members.append(Member(name, words, value.strip(), headers, is_about_reply=True, is_header=True))
    return members


@dataclass(frozen=True)
class _Walk:
    """Goes through every object outside the rows, but not through other lists of data."""

    rows_path: str
    ignored: Collection[str]

    def inside(self, value: Any, prefix: str, is_about_reply: bool) -> Iterator[Member]:
        if isinstance(value, dict):
            for name in value:
                yield from self._member(value, name, prefix, is_about_reply)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                path = f"{prefix}{index}"
                if _is_next_link(item):
                    yield Member(path, words_of("next link"), item, item, is_about_reply)
                elif is_about_reply and path != self.rows_path:
                    yield from self.inside(item, f"{path}.", is_about_reply)

    def _member(
        self, parent: dict[str, Any], name: str, prefix: str, is_about_reply: bool
    ) -> Iterator[Member]:
        path = prefix + name
        if path == self.rows_path or path.lower() in self.ignored:
            return
        words, value = words_of(name), parent[name]
        if self.rows_path.startswith(f"{path}."):
            yield from self.inside(value, f"{path}.", is_about_reply)
            return
        yield Member(path, words, value, parent, is_about_reply)
        is_wrapper = bool(words & _WRAPPERS)
        if isinstance(value, list):
            is_wrapper = is_wrapper and not words & {"data", "results", "result", "attributes"}
        if not words & _ASIDES:
            yield from self.inside(value, f"{path}.", is_about_reply and is_wrapper)


def _is_next_link(item: Any) -> bool:
    """Like {"rel": "next", "href": "…"} in a list of links."""
    if not isinstance(item, dict):
        return False
    relation = item.get("rel") or item.get("relation")
    return relation in ("next", "NEXT", "Next", ["next"])
