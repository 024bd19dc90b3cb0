"""Reads the request object's pages, and picks the rows that can be acted on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from connector.journal.jobs import Jobs
from connector.model.errors import ConnectorError
from connector.model.jobs import Request
from connector.model.paging import gapless_pages
from connector.model.revisions import Action, decide
from connector.remote.pages import Page

# A scan stops early when it holds this much, so that memory stays flat under any backlog.
_ROWS_HELD = 4000
_CHARACTERS_HELD = 4_000_000

News = tuple[Request, Action]


@dataclass
class Scan:
    pages: list[Sequence[int]] = field(default_factory=list)
    news: list[list[News]] = field(default_factory=list)  # for each page
    finished_ids: set[str] = field(default_factory=set)
    reached_end: bool = False
    failure: ConnectorError | None = None
    unusable: str | None = None
    token: str | None = None


def read_scan(pages: Iterable[Page], jobs: Jobs, now: float) -> Scan:
    scan, seen = Scan(), set()
    rows = characters = 0
    try:
        for page in pages:
            known, news = jobs.revisions([request.id for request in page.requests]), []
            for request in page.requests:
                # Two rows with one Id would otherwise take turns as its new revision, for ever.
                if hash(request.id) in seen:
                    continue
                seen.add(hash(request.id))
                revision = known.get(request.id)
                if revision and revision.state == "done":
                    scan.finished_ids.add(request.id)
                if action := decide(request, revision, now):
                    news.append((request, action))
                    rows, characters = rows + 1, characters + len(request.parameters)
            scan.token = scan.token if scan.pages else page.token
            scan.pages.append(page.rows)
            scan.news.append(news)
            scan.unusable = scan.unusable or page.unusable
            if page.link and (rows >= _ROWS_HELD or characters >= _CHARACTERS_HELD):
                return scan
        scan.reached_end = True
    except ConnectorError as error:
        scan.failure = error
    return scan


def choose_news(first: Scan, second: Scan) -> tuple[list[News], bool]:
    """What can be acted on without breaking the order, and whether that is all there is."""
    chosen: dict[str, News] = {}
    complete = False
    for scan, gapless in zip((first, second), gapless_pages(first.pages, second.pages), strict=True):
        complete = complete or (scan.reached_end and gapless == len(scan.pages))
        for index, news in enumerate(scan.news):
            for request, action in news:
                if index < gapless or action is not Action.ADMIT:
                    chosen[request.id] = (request, action)
    left_out = any(request.id not in chosen for news in second.news for request, _ in news)
    return list(chosen.values()), complete and not left_out
