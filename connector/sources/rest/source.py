"""A web API as a source."""

import re
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from connector.model.errors import InputError
from connector.model.increments import Since
from connector.model.parameters import Parameter
from connector.net.failures import HttpFailure
from connector.net.http import HttpRequest
from connector.net.urls import origin, web_url
from connector.results.table import Raw, Table
from connector.sources.base import Extraction, Source, SourceSettings, Unreachable
from connector.sources.rest.api import Api
from connector.sources.rest.asking import Asker
from connector.sources.rest.auth import KEYS_NEEDED, auth_header_name
from connector.sources.rest.columns import as_table
from connector.sources.rest.headers import HEADER_NAME, check_header_names
from connector.sources.rest.pages import read_page
from connector.sources.rest.paging import Pager, open_pager
from connector.sources.rest.plan import QUERY_KEYS, RestPlan, make_plan, require_every_row
from connector.sources.rest.raw import as_raw, require_one_reply
from connector.sources.rest.request_maker import RequestMaker
from connector.sources.rest.trouble import holding, trouble_with_reply
from connector.support.keys import Key, choice, matching
from connector.support.secrets import Secret

_URL = web_url("https", "http")
_SIGN_IN = re.compile(rb"type=.?password|<(title|h1)[^>]*>[^<]*\b(sign|log).?[io]n", re.IGNORECASE)
_USUAL_AT_A_ROOT = (400, 404, 405, 406, 410, 411, 415, 422, 501)
_TEST_SECONDS = 30.0
_PAST_THE_END = (404, 416)


class RestSource(Source):
    """Reads JSON pages as rows, or passes one reply on as it came."""

    gives_raw = True
    source_keys = (
        Key("url", _URL, "Give the API's root URL.", required=True),
        Key("auth", choice(*KEYS_NEEDED), "The kind of authentication.", "none"),
        Key("username", str, "For basic."),
        Key("password", Secret, "For basic."),
        Key("token", Secret, "For bearer."),
        Key("header_name", matching(HEADER_NAME, "a header's name"), "For header."),
        Key("header_value", Secret, "For header."),
        Key("token_url", _URL, "For oauth2, which uses the client credentials grant."),
        Key("client_id", str, "For oauth2."),
        Key("client_secret", Secret, "For oauth2."),
        Key("client_auth", choice("basic", "form"), "For oauth2: where the id and secret travel.", "basic"),
        Key("scope", str, "For oauth2."),
        Key("header.", Secret, "A header to send with every query."),
        Key("ca_certificate", Path, "When set, the only authorities trusted."),
        Key("client_certificate", Path, "A chain in PEM, DER or PKCS#7, or a PKCS#12 file."),
        Key("client_key", Path, "The key, unless it is in the same file."),
        Key("client_key_password", Secret, "The password of either."),
        Key("proxy_url", _URL, "A proxy for this source alone."),
        Key("proxy_username", str, "The proxy's user."),
        Key("proxy_password", Secret, "The proxy's password."),
    )
    query_keys = QUERY_KEYS

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._api = Api(settings.options)
        self._cancelled = threading.Event()

    @classmethod
    def validate(cls, settings: SourceSettings) -> None:
        options = settings.options
        auth = options["auth"]
        if missing := [key for key in KEYS_NEEDED[auth] if not options[key]]:
            raise InputError(f"auth = {auth} needs {' and '.join(missing)}.")
        for kind, keys in KEYS_NEEDED.items():
            given = [key for key in keys if options[key]]
            if given and auth == "none":
                raise InputError(f"{given[0]} is set but wouldn't be sent. Add auth = {kind}.")
        check_header_names(options["header."], auth_header_name(options))

    @classmethod
    def prepare(
        cls, settings: SourceSettings, options: Mapping[str, Any], parameters: Collection[Parameter]
    ) -> RestPlan:
        return make_plan(options, parameters, auth_header_name(settings.options))

    @classmethod
    def require_every_row(cls, plan: RestPlan, column: str) -> None:
        require_every_row(plan, column)

    @classmethod
    def origin(cls, settings: SourceSettings, plan: RestPlan) -> dict[str, str]:
        """Without query strings, where some APIs take their key, or the scheme, which changes no row."""
        url = settings.options["url"]
        _, host, port = origin(url)
        server = host if port in (80, 443) else f"{host}:{port}"
        parts = [urlsplit(url).path, plan.path.partition("?")[0]]
        return {"address": "/".join([server, *filter(None, (part.strip("/") for part in parts))])}

    def connect(self) -> None:
        self._api.connect()

    def test(self) -> None:
        self._api.connect()
        request = HttpRequest("GET", self.settings.options["url"])
        try:
            with self._api.open(request, "application/json", _TEST_SECONDS, is_first_page=True) as stream:
                reply = stream.read()
        except HttpFailure as failure:
            raise holding(failure) from None
        finally:
            self._api.close()
        # A 404 or a page of help at the root is usual, and still shows that the API is there.
        if not reply.ok and reply.status not in _USUAL_AT_A_ROOT:
            raise trouble_with_reply(reply, is_first_page=True)
        if reply.is_html and _SIGN_IN.search(reply.body):
            raise Unreachable("It answered with a sign-in page. Check the URL and the login.")

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Table | Raw]:
        plan: RestPlan = extraction.plan
        self._cancelled.clear()
        try:
            if extraction.raw:
                require_one_reply(plan)
            pager = open_pager(plan.paging, RequestMaker(self.settings, extraction))
            if not self._api.is_connected:
                self._api.connect()
            accept = "*/*" if extraction.raw else "application/json"
            asker = Asker(self._api, extraction.timeout, accept, self._cancelled)
            if extraction.raw:
                with asker.stream(pager.first) as stream:
                    yield as_raw(stream, plan)
            else:
                # An increment knows that a reply without rows names no columns.
                is_increment = isinstance(extraction.values.get("since"), Since)
                yield as_table(
                    _rows_by_page(asker, pager, plan), plan.columns, needs_a_column=not is_increment
                )
        finally:
            self._api.close()  # a firewall may forget an idle connection, and tell neither end

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self._api.close()


def _rows_by_page(asker: Asker, pager: Pager, plan: RestPlan) -> Iterator[list[Any]]:
    request: HttpRequest | None = pager.first
    while request:
        reply = asker.page(request, also_fine=_PAST_THE_END if pager.may_be_past_the_end else ())
        if not reply.ok:
            pager.require_counts_reached()
            return
        page = read_page(reply, plan)
        request = pager.after(page)
        yield page.rows
