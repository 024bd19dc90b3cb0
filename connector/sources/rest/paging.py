"""Goes from page to page, and makes sure at the end that none is left."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from connector.model.errors import InputError, quoted
from connector.model.exact_json import Number
from connector.net.http import HttpRequest
from connector.net.urls import resolve
from connector.sources.base import PassingFault, SourceError
from connector.sources.rest.documents import MISSING, find
from connector.sources.rest.envelope import vocabulary, words_of
from connector.sources.rest.pages import Page
from connector.sources.rest.plan import Paging
from connector.sources.rest.request_maker import RequestMaker
from connector.sources.rest.signs import Count, Signs, address_in, leads_somewhere

_MOST_EMPTY_PAGES = 3
_POSITION_WORDS = vocabulary("offset skip start page")


def more_rows(path: str, advice: str) -> SourceError:
    return SourceError(f"the reply's {quoted(path)} points to more rows. {advice} {_if_not(path)}")


def _if_not(path: str) -> str:
    return f"If it means something else, add {path} to the query's ignore key."


class Pager(ABC):
    """Reads one result. Each way of paging says how to get to the next page; the checks are shared."""

    advice = "Check the paging keys."

    def __init__(self, paging: Paging, maker: RequestMaker) -> None:
        self._paging = paging
        self._maker = maker
        self.first = self._first_request()
        self._request = self.first
        self._asked = {_fingerprint(self._request)}
        self._last_digest = b""
        self._last_signs: Signs | None = None
        self._rows_read = 0
        self._pages_read = 0
        self._pages_to_last_row = 0
        self._total: Count | None = None
        self._total_may_be_page_size = False
        self._page_count: Count | None = None

    @property
    def may_be_past_the_end(self) -> bool:
        """Whether a 404 for the next request would only mean that the last page has been read."""
        return False

    def after(self, page: Page) -> HttpRequest | None:
        """The request for the next page, or None if the result is whole. Otherwise it raises."""
        self._count(page)
        following = self._following(page)
        digest = hashlib.sha256(page.reply.body).digest()
        is_repeat = following is not None and _fingerprint(following) in self._asked
        if is_repeat or (page.rows and digest == self._last_digest):
            raise SourceError("the API gives the same page again and again. Check the paging keys.")
        self._last_digest = digest
        self._last_signs = page.signs
        if following is None:
            self._require_no_sign_of_more(page)
            return None
        self._asked.add(_fingerprint(following))
        self._request = following
        return following

    def require_counts_reached(self) -> None:
        if (self._paging.start or 0) > 1:  # the first rows are left out on purpose
            return
        if self._total and self._total.number > self._rows_read:
            raise self._short_of(self._total, f"{self._rows_read:,} rows")
        if self._page_count and self._page_count.number > max(self._pages_to_last_row, 1):
            raise self._short_of(self._page_count, f"{self._pages_to_last_row:,} pages")

    def _first_request(self) -> HttpRequest:
        return self._maker.request(position=None)

    @abstractmethod
    def _following(self, page: Page) -> HttpRequest | None: ...

    def _pointers_left(self, page: Page) -> list[str]:
        """Those on the last page that show it not to be the last."""
        # Once paging has worked, or where counts can settle it, a mere hint is no reason for doubt.
        has_better_evidence = self._pages_read > 1 or self._total or self._page_count or not page.rows
        return page.signs.pointers + ([] if has_better_evidence else page.signs.hints)

    def _require_no_sign_of_more(self, page: Page) -> None:
        if signs := self._pointers_left(page) + page.signs.flags:
            raise more_rows(signs[0], self.advice)
        self.require_counts_reached()

    def _count(self, page: Page) -> None:
        self._pages_read += 1
        self._rows_read += len(page.rows)
        if page.rows:
            self._pages_to_last_row = self._pages_read
        # Past the end, a server that counts along with its rows says 0.
        total, pages = page.signs.total, page.signs.pages
        if total and (page.rows or total.number):
            self._note_total(total, may_be_page_size=total.number == len(page.rows))
        if pages and (page.rows or pages.number):
            self._page_count = pages

    def _note_total(self, total: Count, may_be_page_size: bool) -> None:
        before = self._total
        are_page_sizes = may_be_page_size and self._total_may_be_page_size
        has_changed = before and before.path == total.path and before.number != total.number
        if before and has_changed and not are_page_sizes and self._asks_by_position():
            raise PassingFault(
                f"the reply's {quoted(total.path)} went from {before.number:,} to {total.number:,} between "
                "pages, so rows may have been missed or repeated. Use paging = cursor if the API has it, or "
                f"ask for rows that no longer change. {_if_not(total.path)}"
            )
        self._total = total
        self._total_may_be_page_size = may_be_page_size

    def _asks_by_position(self) -> bool:
        """If so, a row that comes or goes shifts all that follow it to other pages."""
        for name, value in parse_qsl(urlsplit(self._request.url).query):
            words = words_of(name)
            is_position = words & _POSITION_WORDS and words <= _POSITION_WORDS | {"at", "index", "number"}
            if is_position and value.isdecimal():
                return True
        return False

    def _short_of(self, count: Count, read: str) -> SourceError:
        return SourceError(
            f"the reply's {quoted(count.path)} is {count.number:,}, but we got {read}. "
            f"{self.advice} {_if_not(count.path)}"
        )


class _Unpaged(Pager):
    """No `paging` key: the first page must be the only one."""

    advice = "Set paging to read them all, or paging = none if one page is meant."

    def _following(self, page: Page) -> HttpRequest | None:
        if page.signs.link:
            advice = "Set paging = link to follow it, or paging = none if one page is meant."
            raise more_rows(page.signs.pointers[0], advice)
        return None


class _OnePage(Pager):
    """`paging = none`: the first page is all that is wanted."""

    def _following(self, page: Page) -> HttpRequest | None:
        return None

    def _require_no_sign_of_more(self, page: Page) -> None:
        pass


class _ByLink(Pager):
    """Each page has the URL of the next."""

    advice = "No link to them was found. Set paging.next to where it is, or choose another paging."

    def _following(self, page: Page) -> HttpRequest | None:
        link = self._link_in(page)
        if link is None or _is_plainly_last(page.signs):
            return None
        try:
            return replace(self._request, url=resolve(page.reply.url, link))
        except InputError as error:
            raise SourceError(f"a page links to the next, but {error}") from None

    def _link_in(self, page: Page) -> str | None:
        if page.signs.link and not self._paging.next:
            return page.signs.link
        for place in [self._paging.next] if self._paging.next else ["next", "links.next"]:
            value = find(page.document, place)
            if value is MISSING or not leads_somewhere(value):
                continue
            if link := address_in(value):
                return link
            raise SourceError("the link to the next page is not text. Set paging.next to where its URL is.")
        return page.signs.link if "Link" in page.signs.pointers else None


class _ByCursor(Pager):
    """Each page has a value to send for the next."""

    advice = "No cursor was found. Set paging.next to where it is."
    _cursor: Any = None
    _key_paths: set[str] | None = None  # the places in the last row that have held every cursor so far

    def _following(self, page: Page) -> HttpRequest | None:
        cursor = find(page.document, str(self._paging.next))
        if cursor is MISSING:
            cursor = page.reply.headers.get(str(self._paging.next))
        # Some APIs give a cursor with every page, and say in another way that it is the last.
        has_stopped = cursor == self._cursor and not page.rows
        is_place = self._is_key_of_last_row(cursor, page.rows) or leads_somewhere(cursor)
        if not is_place or has_stopped or _is_plainly_last(page.signs):
            return None
        if not isinstance(cursor, str) and not self._paging.in_body:
            raise SourceError(f"{self._paging.next} is not text or a number. Set paging.next to the cursor.")
        self._cursor = cursor
        return self._maker.request(position=cursor)

    def _is_key_of_last_row(self, cursor: Any, rows: Sequence[Any]) -> bool:
        """If so, 0 or "none" is a place like any other, and not a way to say that there are no more."""
        if not (rows and cursor and isinstance(cursor, str)):
            return False
        paths = {path for path, value in _plain_values(rows[-1]) if value == cursor}
        self._key_paths = paths if self._key_paths is None else paths & self._key_paths
        return bool(self._key_paths)

    def _pointers_left(self, page: Page) -> list[str]:
        return [path for path in super()._pointers_left(page) if path != self._paging.next]


class _ByNumber(Pager):
    """We count pages or rows ourselves. A short page isn't the end: a server may give fewer than asked."""

    advice = "Check paging.start and paging.parameter, and whether the API limits how far it pages."

    def __init__(self, paging: Paging, maker: RequestMaker) -> None:
        self._counts_rows = paging.mode == "offset"
        usual_start = 0 if self._counts_rows else 1
        self._position = usual_start if paging.start is None else paging.start
        self._step = paging.size or 1
        super().__init__(paging, maker)

    @property
    def may_be_past_the_end(self) -> bool:
        signs = self._last_signs
        return signs is not None and not signs.flags and not signs.pointers

    def _first_request(self) -> HttpRequest:
        return self._maker.request(position=Number(self._position))

    def _following(self, page: Page) -> HttpRequest | None:
        if _is_plainly_last(page.signs):
            return None
        if page.rows:
            self._step = len(page.rows)
        else:
            # A server that filters rows after it has paged them may leave a page empty.
            empty_pages = self._pages_read - self._pages_to_last_row
            if empty_pages == _MOST_EMPTY_PAGES or not (page.signs.flags or page.signs.pointers):
                return None
        self._position += self._step if self._counts_rows else 1
        return self._maker.request(position=Number(self._position))

    def _pointers_left(self, page: Page) -> list[str]:
        return []  # they have been followed to nothing but empty pages

    def _asks_by_position(self) -> bool:
        return True


_PAGERS: dict[str | None, type[Pager]] = {
    None: _Unpaged,
    "none": _OnePage,
    "link": _ByLink,
    "cursor": _ByCursor,
    "offset": _ByNumber,
    "page": _ByNumber,
}


def open_pager(paging: Paging, maker: RequestMaker) -> Pager:
    return _PAGERS[paging.mode](paging, maker)


def _plain_values(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """All that a row holds, at any depth, with the path of each."""
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _plain_values(inner, f"{path}.{name}")
    else:
        yield path, value


def _is_plainly_last(signs: Signs) -> bool:
    return signs.says_last and not signs.flags and not signs.pointers


def _fingerprint(request: HttpRequest) -> int:
    return hash((request.url, request.body))
