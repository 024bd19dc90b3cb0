"""Reads a page of the request object, in OData V4, V3 or V2."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from connector.core import exact_json
from connector.core.errors import InputError, quoted
from connector.core.jobs import Request
from connector.remote.settings import PlatformSettings

_LONGEST_ID = 256
_LINKS = ("@odata.nextLink", "@nextLink", "odata.nextLink", "__next")


@dataclass
class Page:
    """`rows` identifies every row, ours or not, since all of them count towards offsets."""

    rows: frozenset[int]
    link: str | None
    requests: list[Request] = field(default_factory=list)
    unusable: str | None = None  # what is wrong with a row that can't even be Rejected
    fields: frozenset[str] = frozenset()


def _rows_and_link(document: Any) -> tuple[list[Any], Any]:
    holder = document.get("d", document) if isinstance(document, dict) else None
    if isinstance(holder, list):
        return holder, None
    if isinstance(holder, dict) and isinstance(rows := holder.get("value", holder.get("results")), list):
        return rows, next((holder[name] for name in _LINKS if holder.get(name)), None)
    raise InputError("it has no list of rows under `value` or `d.results`.")


def _text(value: Any) -> str:
    return "" if value is None else str(value) if isinstance(value, str) else exact_json.dumps(value)


def _values(row: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    try:
        return {ours: row[name] for ours, name in names.items()}
    except KeyError:
        folded = {name.lower(): value for name, value in row.items()}
        return {ours: folded[name.lower()] for ours, name in names.items() if name.lower() in folded}


def parse_page(body: bytes | bytearray, settings: PlatformSettings) -> Page:
    rows, link = _rows_and_link(exact_json.loads(body))
    if not isinstance(link, str | None):
        raise InputError("its link to the next page is not text.")
    listings = {word.lower(): listing for listing, word in settings.listings.items()}
    our_name = settings.connector_name.lower()
    page, identities = Page(frozenset(), link), set()
    fields: set[str] = set()
    for row in rows:
        values = _values(row if isinstance(row, dict) else {}, settings.fields)
        fields.update(values)
        request_id, time = values.get("id"), _text(values.get("execution_time"))
        identities.add(hash((_text(request_id), time)))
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
        query, parameters = _text(values.get("query_name")), _text(values.get("parameters"))
        content = f"{len(query)} {len(time)} {query}{time}{parameters}".encode(errors="surrogatepass")
        fingerprint = hashlib.blake2b(content, digest_size=16).digest()
        page.requests.append(Request(str(request_id), query, time, parameters, listing, fingerprint))
    page.rows, page.fields = frozenset(identities), frozenset(fields)
    return page
