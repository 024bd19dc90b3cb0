"""Polls the platform's request object."""

from collections.abc import Iterator
from functools import partial
from typing import Protocol
from urllib.parse import quote

from connector.model.errors import InputError
from connector.model.jobs import Listing
from connector.net.failures import CERTIFICATE_HINT, HttpFailure
from connector.net.http import HttpClient, Reply
from connector.net.retry import with_quick_retries
from connector.net.urls import resolve
from connector.remote.pages import Page, parse_page
from connector.remote.settings import PlatformSettings

POLL_SECONDS = 60.0
# Short enough for the idle limits of common proxies and load balancers.
HOLD_SECONDS = 25
_PAGE_LIMIT = 50_000


class Listings(Protocol):
    def scan(self, with_accepted: bool, token: str | None) -> Iterator[Page]: ...


def refusal_hint(reply: Reply) -> str:
    """nginx turns a certificate away with an HTML 400; others with 401, 403 or a code of their own."""
    about_certificate = reply.status == 400 and b"certificate" in reply.body[:4096].lower()
    return CERTIFICATE_HINT if about_certificate or reply.status in (401, 403, 495, 496) else ""


def login_page(reply: Reply) -> HttpFailure:
    return reply.failure(f"That is an HTML page, perhaps a login screen. Check the URL. {CERTIFICATE_HINT}")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class RequestObject:
    def __init__(self, settings: PlatformSettings, client: HttpClient) -> None:
        self._settings, self._client = settings, client

    def url(self, with_accepted: bool) -> str:
        settings, fields = self._settings, self._settings.fields
        statuses = " or ".join(
            f"{fields['status']} eq {_literal(word)}"
            for listing, word in settings.listings.items()
            if with_accepted or listing is not Listing.ACCEPTED
        )
        escape = partial(quote, safe="'(),")
        condition = f"{fields['connector_name']} eq {_literal(settings.connector_name)} and ({statuses})"
        order = f"{fields['execution_time']},{fields['id']}"
        options = f"$filter={escape(condition)}&$orderby={escape(order)}"
        return f"{settings.service_url}/{escape(settings.object_name)}?{options}"

    def scan(self, with_accepted: bool, token: str | None) -> Iterator[Page]:
        """With a `token`, the platform may keep the first page back until something changes."""
        url, headers = self.url(with_accepted), {}
        if self._settings.held_polls:
            headers = {"Prefer": f"hold={HOLD_SECONDS}"} | ({"Queue-Token": token} if token else {})
        reply = self._get(url, headers)
        visited = {hash(url)}
        while len(visited) < _PAGE_LIMIT:
            try:
                page = parse_page(reply.body, self._settings)
            except InputError as error:
                raise HttpFailure(f"The reply to a poll is not OData: {error} Check service_url.") from None
            token = reply.headers.get("Queue-Token")
            page.token = token if token and token.isprintable() and self._settings.held_polls else None
            page.server_time = reply.headers.get("Date", "")
            yield page
            if not page.link:
                return
            try:
                url = resolve(reply.url, page.link)
            except InputError as error:
                raise HttpFailure(
                    f"A poll's page links to the next, but {error} Check service_url."
                ) from None
            if hash(url) in visited:
                return
            visited.add(hash(url))
            reply = with_quick_retries(partial(self._get, url, {}))
        raise HttpFailure(f"The request object has over {_PAGE_LIMIT:,} pages. Check the platform's paging.")

    def try_fields(self) -> None:
        """Asks for every field by name, which an OData server refuses if it lacks one."""
        self._get(
            f"{self.url(False)}&$select={quote(','.join(self._settings.fields.values()), safe=',')}", {}
        )

    def _get(self, url: str, headers: dict[str, str]) -> Reply:
        seconds = POLL_SECONDS + HOLD_SECONDS * ("Queue-Token" in headers)
        reply = self._client.get(url, {"Accept": "application/json", **headers}, seconds)
        if not reply.ok:
            hints = {
                400: "Check that the field.* keys name the request object's fields.",
                404: "Check service_url and remote_query_execution_object_name.",
            }
            raise reply.failure(refusal_hint(reply) or hints.get(reply.status, ""))
        if reply.is_html and not reply.body[:64].lstrip().startswith(b"{"):
            raise login_page(reply)
        return reply
