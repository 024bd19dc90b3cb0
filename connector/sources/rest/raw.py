"""A reply that is sent on as it came, and the checks that it is whole."""

import mimetypes
from collections.abc import Iterator
from itertools import chain

from connector.net.http import Reply
from connector.net.replies import Stream
from connector.results.table import Raw
from connector.sources.base import SourceError
from connector.sources.rest.envelope import Member, members_outside_rows
from connector.sources.rest.headers import can_be_sent
from connector.sources.rest.outlines import CsvOutline, JsonOutline, NoOutline, Outline, XmlOutline
from connector.sources.rest.paging import more_rows
from connector.sources.rest.plan import RestPlan
from connector.sources.rest.reported_errors import refuse_reported_errors
from connector.sources.rest.signs import read_signs

_ADVICE = (
    "format = raw sends one reply. Ask for all the rows at once, or set paging = none if one page is meant."
)
_EXTENSIONS = {"csv": ".csv", "xml": ".xml", "json": ".json", "ndjson": ".jsonl", "jsonl": ".jsonl"}


def require_one_reply(plan: RestPlan) -> None:
    if plan.paging.mode not in (None, "none") or plan.rows or plan.columns:
        raise SourceError("format = raw sends one reply as it came, so rows, columns and paging don't apply.")


def as_raw(stream: Stream, plan: RestPlan) -> Raw:
    """The head of `stream` holds the start of the body."""
    reply = stream.head
    _require_whole(reply, [], plan, most_rows=None)
    content_type = reply.headers.get("Content-Type", "").strip()
    if not content_type or not can_be_sent(content_type):
        content_type = "application/octet-stream"
    return Raw(_checked_chunks(stream, plan), content_type, _extension(content_type))


def _extension(content_type: str) -> str:
    media_type = content_type.partition(";")[0].strip().lower()
    subtype = media_type.replace("+", "/").replace("/x-", "/").rpartition("/")[2]
    # A new MimeTypes has Python's own table alone, so that every host gives the same name.
    return _EXTENSIONS.get(subtype) or mimetypes.MimeTypes().guess_extension(media_type) or ".bin"


def _outline_for(reply: Reply) -> Outline:
    label = _extension(reply.headers.get("Content-Type", ""))
    start = reply.body[:64].lstrip(b"\xef\xbb\xbf \t\r\n")
    if start.startswith(b'{"') or (label == ".json" and start.startswith((b"{", b"[")) and 0 not in start):
        return JsonOutline()
    if start.startswith(b"<?xml") or (label == ".xml" and start):
        return XmlOutline()
    return CsvOutline() if label == ".csv" else NoOutline()


def _checked_chunks(stream: Stream, plan: RestPlan) -> Iterator[bytes]:
    reply = stream.head
    outline = _outline_for(reply)
    for chunk in chain([bytes(reply.body)], stream.chunks):
        outline.feed(chunk)
        yield chunk
    members = members_outside_rows(outline.finish(), None, plan.ignored)
    # With no `rows` key to go by, what lies deeper may be the data itself.
    refuse_reported_errors([member for member in members if member.is_about_reply], has_rows=True)
    members = [member for member in members if member.is_about_reply or member.words & {"next", "more"}]
    _require_whole(reply, members, plan, outline.most_rows)


def _require_whole(reply: Reply, members: list[Member], plan: RestPlan, most_rows: int | None) -> None:
    if plan.paging.mode == "none":
        return
    signs = read_signs(reply, members, [], "", plan)
    paths = signs.pointers + signs.flags
    if not signs.total:
        paths += signs.hints
    elif most_rows is not None and signs.total.number > most_rows:
        paths.append(signs.total.path)
    if signs.pages and signs.pages.number > 1:
        paths.append(signs.pages.path)
    if paths:
        raise more_rows(paths[0], _ADVICE)
