"""The header that each kind of authentication adds."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode

from connector.model import exact_json
from connector.model.errors import InputError
from connector.model.redaction import forget, remember
from connector.net.failures import HttpFailure
from connector.net.http import HttpClient, HttpRequest, Reply, basic_authorization
from connector.sources.base import CONNECT_SECONDS, LoginRefused, Unreachable
from connector.sources.rest.envelope import whole_number
from connector.sources.rest.trouble import holding

KEYS_NEEDED = {
    "none": (),
    "basic": ("username", "password"),
    "bearer": ("token",),
    "header": ("header_name", "header_value"),
    "oauth2": ("token_url", "client_id", "client_secret"),
}

_UNSTATED_LIFETIME_SECONDS = 300


def auth_header_name(options: Mapping[str, Any]) -> str | None:
    if options["auth"] == "none":
        return None
    return str(options["header_name"]) if options["auth"] == "header" else "Authorization"


class Authentication:
    """Looks secrets up whenever it is asked, and keeps an OAuth access token from one job to the next."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._access_token = ""
        self._granted_for = ""  # the client secret that the access token was got with
        self._renew_at = 0.0
        self._has_worked = False

    def header_value(self, client: HttpClient) -> str:
        options = self._options
        match options["auth"]:
            case "basic":
                return basic_authorization(options["username"], options["password"].reveal())
            case "bearer":
                return f"Bearer {options['token'].reveal()}"
            case "header":
                return str(options["header_value"].reveal())
        return f"Bearer {self._current_access_token(client)}"

    def note_accepted(self) -> None:
        self._has_worked = bool(self._access_token)

    def note_refused(self) -> bool:
        """Whether to try once more. An access token that used to work may have been withdrawn early."""
        is_worth_renewing = self._has_worked
        self._has_worked = False
        self._renew_at = 0.0
        return is_worth_renewing

    def _current_access_token(self, client: HttpClient) -> str:
        secret = self._options["client_secret"].reveal()
        if time.monotonic() >= self._renew_at or secret != self._granted_for:
            grant = self._ask_for_grant(client, secret)
            lifetime = whole_number(grant.get("expires_in")) or _UNSTATED_LIFETIME_SECONDS
            forget(self._access_token)
            self._access_token = grant["access_token"]
            remember(self._access_token)
            self._granted_for = secret
            self._renew_at = time.monotonic() + lifetime * 0.9
            self._has_worked = False
        return self._access_token

    def _ask_for_grant(self, client: HttpClient, secret: str) -> dict[str, Any]:
        """Asks once only, since every try may count towards locking the account."""
        try:
            reply = client.ask_once(self._grant_request(secret), CONNECT_SECONDS)
        except HttpFailure as failure:
            raise holding(failure) from None
        grant = _json_object(reply)
        if reply.ok and isinstance(grant.get("access_token"), str):
            return grant
        # Some servers refuse with a 200.
        if reply.status in (400, 401, 403, 407) or (reply.ok and "error" in grant):
            hint = "It gave no token. Check client_id, client_secret, client_auth and scope."
            raise LoginRefused(str(reply.failure(hint)))
        if reply.ok:  # not quoted, since it may hold a token by another name
            raise Unreachable("the reply from token_url has no access_token. Check token_url.")
        raise Unreachable(str(reply.failure("It gave no token. If this goes on, check token_url.")))

    def _grant_request(self, secret: str) -> HttpRequest:
        options = self._options
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        form = {"grant_type": "client_credentials"}
        if options["scope"]:
            form["scope"] = options["scope"]
        if options["client_auth"] == "basic":
            headers["Authorization"] = basic_authorization(
                quote_plus(options["client_id"]), quote_plus(secret)
            )
        else:
            form |= {"client_id": options["client_id"], "client_secret": secret}
        return HttpRequest("POST", options["token_url"], headers, urlencode(form).encode())


def _json_object(reply: Reply) -> dict[str, Any]:
    try:
        document = exact_json.loads(reply.body)
    except InputError:
        return {}
    return document if isinstance(document, dict) else {}
