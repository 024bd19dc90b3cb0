"""JSON APIs, through the agent's REST source."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from connector.sources.registry import open_source
from connector.support.keys import read_keys
from platform_stub.endpoints.action import Action
from platform_stub.endpoints.types.base import ADDRESS_PARTS, LOGIN, Setting, SourceDriver, url_of
from platform_stub.errors import Invalid

_FILES = ("client_certificate", "client_key", "ca_certificate")


class RestDriver(SourceDriver):
    runs = "path"
    settings = (
        Setting("url", "URL", "The API's root, like https://api.example/v1."),
        *ADDRESS_PARTS,
        Setting("url_query", "Query string", "What follows ? in the URL. It may hold a key.", secret=True),
        *LOGIN,
        Setting("api_key", "API key", "Instead of user and password.", secret=True),
        Setting("api_key_header", "API key header", "Leave empty to send the key as a bearer token."),
        Setting("client_certificate", "Client certificate", "A PEM or PKCS#12 file on the stub's host."),
        Setting("client_key", "Client key", "Its key, unless that is in the same file."),
        Setting("client_key_password", "Key password", secret=True),
        Setting("ca_certificate", "Authority", "When set, the only authority trusted."),
    )

    def __init__(self, connection: Mapping[str, str], folder: Path) -> None:
        super().__init__(connection, folder)
        keys = {"type": "rest", "url": url_of(connection, "https"), **_authentication(connection)}
        if "url_query" in connection:
            keys["url"] += f"?{connection['url_query']}"
        keys |= {name: str(folder / connection[name]) for name in _FILES if name in connection}
        keys["client_key_password"] = connection.get("client_key_password", "")
        self.source = open_source(self.checked(keys))

    def prepare(self, action: Action) -> Any:
        options = read_keys({**action.options, "path": action.text}, self.source.query_keys, None)
        return self.source.prepare(self.source.settings, options, action.parameters)


def _authentication(connection: Mapping[str, str]) -> dict[str, str]:
    if "username" in connection:
        if "password" not in connection:
            raise Invalid("it is required with a user", "password")
        if "api_key" in connection:
            raise Invalid("give either an API key or a user and password", "api_key")
        return {"auth": "basic", "username": connection["username"], "password": connection["password"]}
    if "password" in connection:
        raise Invalid("it is required with a password", "username")
    if "api_key_header" in connection:
        if "api_key" not in connection:
            raise Invalid("it is required with a header's name", "api_key")
        name, key = connection["api_key_header"], connection["api_key"]
        return {"auth": "header", "header_name": name, "header_value": key}
    return {"auth": "bearer", "token": connection["api_key"]} if "api_key" in connection else {}
