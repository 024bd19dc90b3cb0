"""One reply, taken apart into its rows and what it says about the rest."""

from dataclasses import dataclass
from typing import Any

from connector.net.http import Reply
from connector.sources.base import SourceError
from connector.sources.rest.documents import is_one_row, read_document, rows_in
from connector.sources.rest.envelope import members_outside_rows, words_of
from connector.sources.rest.plan import RestPlan
from connector.sources.rest.reported_errors import refuse_error_as_row, refuse_reported_errors
from connector.sources.rest.signs import Signs, read_signs


@dataclass(frozen=True)
class Page:
    """A reply that reports no error."""

    reply: Reply
    document: Any
    rows: list[Any]
    signs: Signs


def read_page(reply: Reply, plan: RestPlan) -> Page:
    if reply.status == 204:
        return Page(reply, None, [], read_signs(reply, [], [], "", plan))
    document = read_document(reply)
    if is_one_row(document, plan.rows):
        return _page_of_one_row(reply, document, plan)
    members = members_outside_rows(document, plan.rows, plan.ignored)
    try:
        rows = rows_in(document, plan.rows)
    except SourceError:
        refuse_reported_errors(members, has_rows=False)  # that says more than "there is no list"
        raise
    refuse_reported_errors(members, has_rows=bool(rows))
    refuse_error_as_row(rows, plan.ignored)
    return Page(reply, document, rows, read_signs(reply, members, rows, plan.rows or "", plan))


def _page_of_one_row(reply: Reply, row: dict[str, Any], plan: RestPlan) -> Page:
    """Its members are data, like a task's "done": false or "status": "failed", so few of them are signs."""
    members = members_outside_rows(row, None, plan.ignored)
    verdicts = [member for member in members if member.path.lower() in ("error", "errors", "success")]
    refuse_reported_errors([member for member in verdicts if member.number is None], has_rows=True)
    refuse_error_as_row([row], plan.ignored)
    about_more = []
    if any(isinstance(member.value, list) for member in members):  # it may be one page of that list
        about_more = [member for member in members if member.words & words_of("next more truncated")]
    return Page(reply, row, [row], read_signs(reply, about_more, [row], "", plan))
