"""Signs that a page isn't the last: pointers to the next, flags, and counts."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from connector.net.http import Reply
from connector.net.links import link_target, mentions_unreadably
from connector.sources.rest.envelope import (
    Member,
    header_members,
    is_text,
    vocabulary,
    whole_number,
    words_of,
)
from connector.sources.rest.plan import RestPlan

_ROWS = vocabulary(
    "result results record records row rows item items entry entries element elements hit hits match matches "
    "object objects document documents docs resources entities data value values"
)
_FILLER = vocabulary("is has have was of in the all odata api available exists list set collection")
_PLACES = vocabulary(
    "page pages link url uri href cursor token offset marker continuation batch chunk skip start position"
)
_VAGUE_PLACES = vocabulary(
    "id key number num no index max min from after request query path params partition"
)
_CURSORS = vocabulary("cursor marker bookmark scroll after locator resume")
_BACKWARDS = vocabulary("prev previous before first current self")
# With one of these, "next" and "more" are about a later time or about a screen.
_NOT_PAGING = _BACKWARDS | vocabulary(
    "sync delta poll refresh update run retry reset allow allowed enable enabled show learn rate"
)
_CUT_SHORT = vocabulary("truncated partial incomplete")
_AT_A_LIMIT = vocabulary("exceeded capped limited overflow reached")
_AT_THE_END = vocabulary("last final end eof exhausted")
_DONE = vocabulary("done complete completed finished")
_COUNTS = vocabulary("total count num number nb found matched matching filtered")
_SUMMED = vocabulary("subtotal amount price cost total quantity qty size bytes")
_PAGE_SIZES = [words_of(name) for name in ("limit", "page size", "per page", "max results", "page limit")]
_CONTINUATIONS = [words_of(name) for name in ("continue", "query continue", "last evaluated key")]
_URL = re.compile(r"https?://|[/?]|[\w./-]+\?")
_CONTENT_RANGE = re.compile(r"(?:items |rows |records )?(?:[0-9]+-[0-9]+|\*)/([0-9]{1,18})", re.IGNORECASE)


@dataclass(frozen=True)
class Count:
    """A number that a reply states, and the member or header that states it."""

    path: str
    number: int


@dataclass
class Signs:
    """All that one page says about the others. Texts are paths of members, or names of headers."""

    link: str | None = None  # to the next page, where there is no doubt that it is one
    flags: list[str] = field(default_factory=list)  # these say outright that rows are missing
    pointers: list[str] = field(default_factory=list)  # these say where the next page is
    hints: list[str] = field(default_factory=list)  # these may also be there on a last page
    says_last: bool = False
    total: Count | None = None
    pages: Count | None = None


def read_signs(
    reply: Reply, members: Sequence[Member], rows: Sequence[Any], rows_path: str, plan: RestPlan
) -> Signs:
    cursor = str(plan.paging.next).lower() if plan.paging.mode == "cursor" else None
    members = [
        replace(member, is_cursor=member.path.lower() == cursor)
        for member in [*members, *header_members(reply.headers, plan.ignored)]
    ]
    nouns = _ROWS | _names_for(rows_path, reply.url)
    asked = dict(parse_qsl(urlsplit(reply.url).query))
    last_flags = [member for member in members if _says_last(member, nouns)]
    signs = Signs(
        flags=[member.path for member in members if _says_more(member, nouns)],
        says_last=any(flag.is_about_reply for flag in last_flags),
        total=_greatest(_totals(members, nouns, rows, asked)),
        pages=_greatest(_page_counts(members)),
    )
    for member in members:
        if _is_pointer(member, nouns) and leads_somewhere(member.value):
            if not any(flag.siblings is member.siblings for flag in last_flags):
                _add_pointer(signs, member)
        elif _is_cursor(member) and leads_somewhere(member.value) and member.value not in asked.values():
            signs.hints.append(member.path)
    _add_standard_headers(signs, reply, plan.ignored)
    # A null `next` or a true `done` speaks for the end, though not against a pointer.
    has_end = any(_is_pointer(member, nouns) or _is_done(member, nouns) for member in members)
    if signs.says_last or has_end:
        signs.hints.clear()
    elif rows and "Link" not in reply.headers and not any(member.words & _CURSORS for member in members):
        # With nothing else to go by, a page that is exactly full has probably been cut at its limit.
        signs.hints += [each.path for each in members if _is_page_size(each) and each.number == len(rows)]
    if reply.status == 206 and signs.total is None and "content-range" not in plan.ignored:
        signs.flags.append("Content-Range")
    return signs


def _names_for(rows_path: str, url: str) -> frozenset[str]:
    """With `rows = orders`, or a path that ends in /orders, total_orders and order_count count the rows."""
    words = words_of(rows_path) | words_of(urlsplit(url).path.rstrip("/").rpartition("/")[2])
    return words | {word.removesuffix("s") for word in words}


def _add_pointer(signs: Signs, member: Member) -> None:
    # Some servers give the next offset or page even at the end. A count of the same thing knows better.
    count = signs.total if member.words & {"offset", "skip", "start"} else signs.pages
    if member.number is not None and count:
        return
    signs.pointers.append(member.path)
    address = address_in(member.value)
    is_named_link = member.words & {"link", "url", "uri", "href"}
    if signs.link is None and member.is_about_reply and address and (is_named_link or _URL.match(address)):
        signs.link = address


def _add_standard_headers(signs: Signs, reply: Reply, ignored: Collection[str]) -> None:
    header = "" if "link" in ignored else reply.headers.get("Link", "")
    target = link_target(header, "next")
    if target or mentions_unreadably(header, "next"):
        signs.pointers.append("Link")
        signs.link = target or signs.link
    content_range = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", "").strip())
    if content_range and "content-range" not in ignored:
        signs.total = Count("Content-Range", int(content_range[1]))


def address_in(value: Any) -> str | None:
    """A link is text, or an object like {"href": "…"}."""
    if isinstance(value, dict):
        value = value.get("href") or value.get("url") or value.get("uri")
    return value if is_text(value) else None


def leads_somewhere(value: Any) -> bool:
    """Whether a pointer's value is anything but one of the ways to write that there is no next page."""
    if isinstance(value, dict):
        addresses = [value[name] for name in ("href", "url", "uri") if name in value]
        return any(map(leads_somewhere, addresses or value.values()))
    if isinstance(value, str):
        return value.strip().lower() not in ("", "0", "-1", "null", "none", "false", "no_more_results")
    return bool(value)


def _is_pointer(member: Member, nouns: frozenset[str]) -> bool:
    words = member.words
    if words & _NOT_PAGING or member.truth is not None:
        return False
    if "continuation" in words or words in _CONTINUATIONS:
        return True
    # next_page and next_id point to rows, and next_invoice_number and more_info don't.
    is_all_paging = words - {"next", "more"} <= _PLACES | _VAGUE_PLACES | _FILLER | nouns
    if "next" in words:
        address = address_in(member.value) or ""
        return is_all_paging or bool(words & (_PLACES - {"start"})) or bool(_URL.match(address))
    return "more" in words and is_all_paging


def _is_cursor(member: Member) -> bool:
    """A place in the result, with nothing in its name to say that rows lie beyond it."""
    words = member.words
    if not isinstance(member.value, str) or member.truth is not None or words & (_NOT_PAGING | {"start"}):
        return False
    if "cursor" in words or "locator" in words:
        return True
    if not member.is_about_reply:
        return False
    if words == {"offset"}:  # a number is where this page starts, and "+01:00" is a time zone
        return member.value[:1].isalpha() and len(member.value) > 3
    is_token = "token" in words and bool(words & {"page", "paging", "pagination", "skip"})
    return is_token or (bool(words & _CURSORS) and words <= _CURSORS | _PLACES | _VAGUE_PLACES | {"search"})


def _says_more(member: Member, nouns: frozenset[str]) -> bool:
    words = member.words
    if words & _NOT_PAGING:
        return False
    if _is_end_flag(member, _AT_THE_END | _DONE, nouns) or {"no", "more"} <= words:
        return member.truth is False
    if words in ({"is", "last"}, {"is", "last", "page"}):
        return member.number == 0
    is_at_a_limit = member.is_about_reply and words & _AT_A_LIMIT
    if _is_more_flag(member) or words & _CUT_SHORT or is_at_a_limit:
        return member.is_on
    if "remaining" in words and words <= nouns | {"remaining", "count", "pages"}:
        is_quota = member.is_header or member.is_beside(vocabulary("reset"))
        return member.is_about_reply and not is_quota and (member.number or 0) > 0
    return False


def _says_last(member: Member, nouns: frozenset[str]) -> bool:
    if member.words & _NOT_PAGING:
        return False
    if _is_end_flag(member, _AT_THE_END, nouns) or {"no", "more"} <= member.words:
        return member.truth is True
    is_about_rows = member.words <= nouns | _FILLER | {"more", "next", "page", "pages"}
    return _is_more_flag(member) and is_about_rows and (member.truth is False or member.number == 0)


def _is_more_flag(member: Member) -> bool:
    """Like has_more or hasNextPage. A plain `next` of 1 is a pointer."""
    words = member.words
    if "more" in words or {"has", "additional"} <= words:
        return True
    return "next" in words and ("has" in words or member.truth is not None)


def _is_end_flag(member: Member, endings: frozenset[str], nouns: frozenset[str]) -> bool:
    others = nouns | _FILLER | {"page", "batch", "stream", "job", "query", "search", "reached"}
    return member.truth is not None and bool(member.words & endings) and member.words <= endings | others


def _is_done(member: Member, nouns: frozenset[str]) -> bool:
    return _is_end_flag(member, _DONE, nouns) and member.truth is True


def _is_page_size(member: Member) -> bool:
    return member.is_about_reply and member.words in _PAGE_SIZES


def _greatest(counts: Iterator[Count]) -> Count | None:
    return max(counts, key=lambda count: count.number, default=None)


def _totals(
    members: Sequence[Member], nouns: frozenset[str], rows: Sequence[Any], asked: dict[str, str]
) -> Iterator[Count]:
    totals = [member for member in members if _is_total(member, nouns)]
    # Beside a count of the rows that match, the other is of the whole table.
    matching = [member for member in totals if member.words & {"filtered", "matched", "matching"}]
    for member in matching or totals:
        value = member.value.get("value") if isinstance(member.value, dict) else member.value
        number = whole_number(value)
        if number is None or number < 0 or _is_amount(member, rows):
            continue
        # A plain `count` may be the size of this page, or the size that we asked for.
        is_page_size = number == len(rows) or str(number) == asked.get(member.path.rpartition(".")[2])
        if "total" in member.words or not is_page_size:
            yield Count(member.path, number)


def _is_total(member: Member, nouns: frozenset[str]) -> bool:
    words = member.words
    if member.is_header:
        # A header's name may start with its vendor's, as X-WP-Total does.
        vendor = words_of(member.path.lower().removeprefix("x-").partition("-")[0])
        words -= vendor - _COUNTS - nouns
        if "total" not in words and not words & nouns:
            return False
    if words in ({"records"}, {"hits"}, {"matches"}):
        return member.is_about_reply and member.number is not None
    if not words & _COUNTS or not words <= _COUNTS | _FILLER | nouns | {"size"}:
        return False
    if words & {"value", "values"} or words in ({"number"}, {"num"}):  # a sum, or the page's own number
        return False
    if words & {"num", "number"} and not words & (_ROWS | {"of", "found", "total", "matched"}):
        return False  # like order_number
    return member.is_about_reply or ("total" in words and len(words) > 1)


def _is_amount(member: Member, rows: Sequence[Any]) -> bool:
    """An invoice's `total` is money, and a folder's `total_size` is bytes. Neither counts the rows."""
    if member.words not in ({"total"}, {"total", "size"}) or member.is_header:
        return False
    if member.is_beside(vocabulary("limit offset page pages next done")):
        return False
    if member.is_beside(vocabulary("currency subtotal tax vat")):
        return True
    first_row = rows[0] if rows and isinstance(rows[0], dict) else {}
    for name in first_row:
        with suppress(LookupError, TypeError, ValueError, ArithmeticError):
            if words_of(name) & _SUMMED and sum(Decimal(row[name]) for row in rows) == member.number:
                return True
    return False


def _page_counts(members: Sequence[Member]) -> Iterator[Count]:
    for member in members:
        words = member.words - _FILLER
        if member.number is None or not (member.is_about_reply or "total" in words):
            continue
        if member.is_header:
            is_count = bool(words & {"page", "pages"}) and bool(words & {"total", "count"})
        elif "pages" in words:
            is_count = words <= _COUNTS | {"pages", "max"}
        else:
            is_count = words in ({"page", "count"}, {"total", "page"}, {"total", "page", "count"})
        if is_count:
            yield Count(member.path, member.number)
        elif words in ({"last", "page"}, {"max", "page"}):
            yield Count(member.path, member.number + 1 if _is_page_zero(member) else member.number)


def _is_page_zero(member: Member) -> bool:
    return any(
        words_of(name) in ({"page"}, {"current", "page"}) and whole_number(value) == 0
        for name, value in member.siblings.items()
    )
