"""Reads a page of the request object, in OData V4, V3 or V2."""

import hashlib
import re
import time
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from connector.model import exact_json
from connector.model.errors import InputError, quoted
from connector.model.jobs import Request
from connector.model.times import Instant
from connector.remote.settings import PlatformSettings

_LONGEST_ID = 256
_LIKE_PARAMETERS = re.compile(r'\s*(\{\s*"(?!__)|\w+\s*=)')
_LINKS = ("@odata.nextLink", "@nextLink", "odata.nextLink", "__next")


@dataclass
class Page:
    """`rows` identifies every row, ours or not, since all of them count towards offsets."""

    rows: Sequence[int]
    link: str | None
    requests: list[Request] = field(default_factory=list)
    unusable: str | None = None  # what is wrong with a row that can't even be Rejected
    fields: frozenset[str] = frozenset()
    token: str | None = None  # if the platform can hold polls
    server_time: str = ""


def _rows_and_link(document: Any) -> tuple[list[Any], Any]:
    holder = document.get("d", document) if isinstance(document, dict) else None
    if isinstance(holder, list):
        return holder, None
    if isinstance(holder, dict) and isinstance(rows := holder.get("value", holder.get("results")), list):
        return rows, next((holder[name] for name in _LINKS if holder.get(name)), None)
    raise InputError("it has no list of rows under `value` or `d.results`.")


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return str(value or "")
    try:
        return exact_json.dumps(value)
    except InputError as error:
        return f"({error})"  # which no field accepts, so that only this row is Rejected


def _values(row: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    try:
        return {ours: row[name] for ours, name in names.items()}
    except KeyError:
        folded = {name.lower(): value for name, value in row.items()}
        return {ours: folded[name.lower()] for ours, name in names.items() if name.lower() in folded}


def _is_future(text: str, zone: ZoneInfo) -> bool:
    try:
        return Instant.parse(text, zone).seconds > time.time()
    except InputError:
        return False


def _misnamed_field(
    row: Mapping[str, Any], values: Mapping[str, Any], settings: PlatformSettings
) -> str | None:
    """Some servers leave out a null, so an absent field counts as empty. But if another member holds
    what it should have, the request would run early or without its parameters."""
    for ours, fits in (
        ("execution_time", lambda text: _is_future(text, settings.timezone)),
        ("parameters", _LIKE_PARAMETERS.match),
    ):
        for name, value in row.items() if ours not in values else ():
            if not name.startswith(("@", "_")) and value not in values.values() and fits(_text(value)):
                return f"It has no {settings.fields[ours]}, but has {quoted(name)}. Check field.{ours}."
    return None


def parse_page(body: bytes | bytearray, settings: PlatformSettings) -> Page:
    rows, link = _rows_and_link(exact_json.loads(body))
    if not isinstance(link, str | None):
        raise InputError("its link to the next page is not text.")
    listings = {word.lower(): listing for listing, word in settings.listings.items()}
    our_name = settings.connector_name.lower()
    identities = array("q")
    page = Page(identities, link)
    fields: set[str] = set()
    for row in rows:
        values = _values(row if isinstance(row, dict) else {}, settings.fields)
        fields.update(values)
        request_id, when = values.get("id"), _text(values.get("execution_time"))
        identities.append(hash((_text(request_id), when)))
        if missing := [ours for ours in ("id", "connector_name", "status") if ours not in values]:
            page.unusable = f"A row has no field {settings.fields[missing[0]]}. Check field.{missing[0]}."
            continue
        # Some servers ignore the filter.
        listing = listings.get(_text(values["status"]).strip().lower())
        if listing is None or _text(values["connector_name"]).strip().lower() != our_name:
            continue
        if not (
            isinstance(request_id, str) and 0 < len(request_id) <= _LONGEST_ID and request_id.isprintable()
        ):
            page.unusable = (
                f"A row is passed over, since no status could name its Id {quoted(_text(request_id))}."
            )
            continue
        if doubt := _misnamed_field(row, values, settings):
            page.unusable = f"Request {request_id} is passed over. {doubt}"
            continue
        query, parameters = _text(values.get("query_name")), _text(values.get("parameters"))
        content = f"{len(query)} {len(when)} {query}{when}{parameters}".encode(errors="surrogatepass")
        fingerprint = hashlib.blake2b(content, digest_size=16).digest()
        page.requests.append(Request(str(request_id), query, when, parameters, listing, fingerprint))
    page.fields = frozenset(fields)
    return page
