"""The headers that each kind of authentication adds."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode

from connector.model import exact_json
from connector.model.errors import InputError
from connector.net.http import HttpClient, basic_authorization
from connector.sources.base import SourceError
from connector.support.secrets import remember, reveal

NEEDS = {
    "none": (),
    "basic": ("username", "password"),
    "bearer": ("token",),
    "header": ("header_name", "header_value"),
    "oauth2": ("token_url", "client_id", "client_secret"),
}


class Authentication:
    def __init__(self, options: Mapping[str, Any], client: HttpClient) -> None:
        self._options, self._client = options, client
        self._token, self._token_until = "", 0.0

    def headers(self) -> dict[str, str]:
        options, name = self._options, "Authorization"
        match options["auth"]:
            case "basic":
                value = basic_authorization(options["username"], options["password"].reveal())
            case "bearer":
                value = f"Bearer {options['token'].reveal()}"
            case "header":
                name, value = options["header_name"], options["header_value"].reveal()
            case "oauth2":
                value = f"Bearer {self._access_token()}"
            case _:
                return {}
        if not (value.isascii() and value.isprintable()):
            raise SourceError("the token has a line break or a character that a header can't carry.")
        return {name: value}

    def forget_token(self) -> bool:
        """Whether there was a token, which the server may have withdrawn early."""
        had_one, self._token = bool(self._token), ""
        return had_one

    def _access_token(self) -> str:
        if not self._token or time.monotonic() >= self._token_until:
            grant = self._client_credentials_grant()
            lifetime = str(grant.get("expires_in", ""))
            self._token = grant["access_token"]
            self._token_until = time.monotonic() + (float(lifetime) * 0.9 if lifetime.isdecimal() else 300)
            remember(self._token)
        return self._token

    def _client_credentials_grant(self) -> dict[str, Any]:
        options = self._options
        client_id, secret = options["client_id"], reveal(options["client_secret"]) or ""
        form = {"grant_type": "client_credentials"} | (
            {"scope": options["scope"]} if options["scope"] else {}
        )
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        if options["client_auth"] == "basic":
            headers["Authorization"] = basic_authorization(quote_plus(client_id), quote_plus(secret))
        else:
            form |= {"client_id": client_id, "client_secret": secret}
        reply = self._client.post(options["token_url"], headers, urlencode(form).encode(), 60, 60)
        if not reply.ok:
            raise reply.failure("It gave no token. Check client_id, client_secret, client_auth and scope.")
        try:
            grant = exact_json.loads(reply.body)
        except InputError:
            grant = None
        if not isinstance(grant, dict) or not isinstance(grant.get("access_token"), str):
            raise SourceError("the reply from token_url has no access_token. Check token_url.")
        return grant
