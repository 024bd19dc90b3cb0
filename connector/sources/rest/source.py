"""A JSON API as a source."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from connector.model import exact_json
from connector.model.errors import InputError
from connector.model.parameters import Parameter
from connector.model.templates import with_declared_names
from connector.model.units import parse_count
from connector.net.failures import HttpFailure, Stage
from connector.net.http import HttpClient, Proxy, Reply
from connector.net.retry import is_passing, with_quick_retries
from connector.net.tls import TlsFiles, load_material
from connector.net.urls import web_url
from connector.results.table import Table
from connector.sources.base import Extraction, PassingFault, Source, SourceError, SourceSettings, Unreachable
from connector.sources.rest.addresses import Pager, first_url
from connector.sources.rest.auth import NEEDS, Authentication
from connector.sources.rest.documents import as_table, rows_in
from connector.support.keys import Key, choice, matching, names
from connector.support.secrets import Secret, remember

_URL = web_url("https", "http")
_PAIR_NAME = matching(r"[\w$.\[\]-]+", "a query parameter's name")


class RestSource(Source):
    source_keys = (
        Key("url", _URL, "Give the API's root URL.", required=True),
        Key("auth", choice(*NEEDS), "The kind of authentication.", "none"),
        Key("username", str, "For basic."),
        Key("password", Secret, "For basic."),
        Key("token", Secret, "For bearer."),
        Key("header_name", matching(r"[A-Za-z0-9_-]+", "a header's name"), "For header."),
        Key("header_value", Secret, "For header."),
        Key("token_url", _URL, "For oauth2, which uses the client credentials grant."),
        Key("client_id", str, "For oauth2."),
        Key("client_secret", Secret, "For oauth2."),
        Key("client_auth", choice("basic", "form"), "For oauth2: where the id and secret travel.", "basic"),
        Key("scope", str, "For oauth2."),
        Key("ca_certificate", Path, "When set, the only authorities trusted."),
        Key("client_certificate", Path, "A PEM chain or a PKCS#12 file."),
        Key("client_key", Path, "The key, unless it is in the same file."),
        Key("client_key_password", Secret, "The password of either."),
        Key("proxy_url", _URL, "A proxy for this source alone."),
        Key("proxy_username", str, "The proxy's user."),
        Key("proxy_password", Secret, "The proxy's password."),
    )
    query_keys = (
        Key("path", str, "Give the path under the source's url, like /meters/{meter}.", required=True),
        Key("rows", str, "Where the list is in the JSON, like data.items; by default at its top."),
        Key("columns", names, "The members to send; by default all those on the first page."),
        Key("paging", choice("none", "link", "cursor", "offset", "page"), "How pages follow."),
        Key("paging.next", str, "Where the next link or cursor is in the JSON."),
        Key("paging.parameter", _PAIR_NAME, "The query parameter that carries the cursor, offset or page."),
        Key("paging.start", partial(parse_count, least=0), "The first offset or page; by default 0 or 1."),
        Key("paging.size", parse_count, "How many rows to ask for in a page."),
        Key("paging.size_parameter", _PAIR_NAME, "The query parameter that carries the size.", "limit"),
    )

    @classmethod
    def validate(cls, settings: SourceSettings) -> None:
        auth = settings.options["auth"]
        if missing := [key for key in NEEDS[auth] if not settings.options[key]]:
            raise InputError(f"auth = {auth} needs {' and '.join(missing)}.")
        for kind, keys in NEEDS.items():
            if auth == "none" and (given := [key for key in keys if settings.options[key]]):
                raise InputError(f"{given[0]} is set but wouldn't be sent. Add auth = {kind}.")

    @classmethod
    def prepare(
        cls, settings: SourceSettings, options: Mapping[str, Any], parameters: Collection[Parameter]
    ) -> Any:
        if "://" in options["path"].partition("?")[0]:
            raise InputError("path: it is added to the source's url, so it can't name a host.")
        if options["paging"] == "cursor" and not options["paging.next"]:
            raise InputError("paging = cursor needs paging.next: where the next cursor is in the JSON.")
        return {**options, "path": with_declared_names("path", options["path"], parameters)}

    @contextmanager
    def _session(self) -> Iterator[None]:
        """Connects afresh for each job, so that replaced certificates and secrets are picked up."""
        options = self.settings.options
        for _, value in parse_qsl(urlsplit(options["url"]).query):
            if len(value) >= 8:  # where some APIs take their key
                remember(value)
        files = TlsFiles(
            *map(options.get, ("client_certificate", "client_key", "client_key_password", "ca_certificate"))
        )
        context = load_material(files).context()
        proxy = options["proxy_url"] and Proxy(
            options["proxy_url"], options["proxy_username"], options["proxy_password"]
        )
        self._client = HttpClient(lambda: context, proxy)
        self._auth = Authentication(options, self._client)
        self._answered = False
        try:
            yield
        except HttpFailure as failure:
            if failure.stage in (Stage.CONNECT, Stage.PROXY) and is_passing(failure) and not self._answered:
                raise Unreachable(str(failure)) from None
            raise (PassingFault if is_passing(failure) else SourceError)(str(failure)) from None
        finally:
            self._client.close()

    def _get(self, url: str, seconds: float) -> Reply:
        def ask() -> Reply:
            return self._client.get(url, {"Accept": "application/json", **self._auth.headers()}, seconds)

        reply = ask()
        if reply.status == 401 and self._answered and self._auth.forget_token():
            reply = ask()
        self._answered = True
        if reply.status in (401, 403):
            raise reply.failure("Check the source's auth and credentials.")
        return reply

    def test(self) -> None:
        with self._session():
            reply = self._get(self.settings.options["url"], 30)
            if reply.status >= 500:  # a 404 at the root is usual, and still shows that the API is there
                raise reply.failure()

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table]:
        with self._session():
            yield as_table(self._pages(extraction), extraction.plan["columns"])

    def _page(self, url: str, seconds: float) -> Reply:
        reply = self._get(url, seconds)
        if not reply.ok:
            raise reply.failure()
        return reply

    def _pages(self, extraction: Extraction) -> Iterator[list[dict[str, Any]]]:
        plan = extraction.plan
        pager = Pager(plan, first_url(self.settings.options["url"], plan["path"], extraction.values))
        url: str | None = pager.first
        visited, previous = set(), b""
        while url:
            visited.add(hash(url))
            reply = with_quick_retries(partial(self._page, url, extraction.timeout))
            try:
                document = exact_json.loads(reply.body)
            except InputError as error:
                cause = "it is an HTML page, perhaps a login screen." if reply.is_html else error
                raise SourceError(f"the reply can't be used: {cause}") from None
            rows = rows_in(document, plan["rows"])
            url, digest = pager.after(reply, document, len(rows)), hashlib.sha256(reply.body).digest()
            if hash(url) in visited or (rows and digest == previous):
                raise SourceError("the API gives the same page again and again. Check the paging keys.")
            previous = digest
            yield rows
