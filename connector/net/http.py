"""HTTP through requests, with our own trust, deadlines and limits."""

import base64
import http.client
import re
import ssl
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.exceptions import HTTPError

from connector import __version__
from connector.model.errors import InputError, one_line
from connector.net.connections import PlainConnection, TlsConnection
from connector.net.deadline import deadline
from connector.net.delivery import Delivery, following
from connector.net.failures import HttpFailure, Stage, explain, retry_after
from connector.net.urls import resolve
from connector.support.secrets import Secret, redact, remember, reveal

PAGE_LIMIT = 64 * 1024 * 1024
_CONNECT_SECONDS = 30.0
_REDIRECT_LIMIT = 5


def basic_authorization(username: str, password: str) -> str:
    token = base64.b64encode(f"{username}:{password}".encode()).decode()
    remember(token)
    return f"Basic {token}"


@dataclass(frozen=True)
class Proxy:
    url: str
    username: str | None = None
    password: Secret | None = None

    def headers(self) -> dict[str, str]:
        if not self.username:
            return {}
        return {"Proxy-Authorization": basic_authorization(self.username, reveal(self.password) or "")}


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytearray
    sent_whole: bool = False  # all of the request was written to the connection

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_html(self) -> bool:
        """By its body first: some servers label even an empty reply or a bare OK as text/html."""
        start = self.body[:512].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
        labelled = "html" in self.headers.get("Content-Type", "").lower()
        return start.startswith((b"<!doctype html", b"<html")) or (labelled and b"<" in start)

    def failure(self, hint: str = "") -> HttpFailure:
        text = redact(self.body[:8192].decode(errors="replace"))
        said = re.search(r'"(?:message|value)"\s*:\s*"((?:[^"\\]|\\.)+)"|<title>([^<]+)', text)
        words = one_line(said[1] or said[2] if said else re.sub(r"<[^>]*>", " ", text), 200).rstrip(".")
        message = (
            f"{urlsplit(self.url).netloc} answered HTTP {self.status}{f' ({words})' if words else ''}. {hint}"
        )
        return HttpFailure(
            message.strip(), Stage.REPLY, self.status, retry_after(self.headers), sent_whole=self.sent_whole
        )


class _Adapter(HTTPAdapter):
    """Uses our context alone. By default requests would add certifi's roots to a pinned authority."""

    def __init__(self, context: ssl.SSLContext, proxy: Proxy | None) -> None:
        self.context, self._proxy = context, proxy
        super().__init__(pool_maxsize=8)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True, None)
        return host, {"ssl_context": self.context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        conn.ConnectionCls = TlsConnection if conn.scheme == "https" else PlainConnection

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        return self._proxy.headers() if self._proxy else {}


class HttpClient:
    """Safe to share between threads. With no Session, the environment and .netrc have no say."""

    def __init__(
        self, context: Callable[[], ssl.SSLContext], proxy: Proxy | None = None, has_certificate: bool = False
    ) -> None:
        self._context, self._proxy, self._has_certificate = context, proxy, has_certificate
        self._adapter = _Adapter(context(), proxy)

    def close(self) -> None:
        self._adapter.close()

    def get(self, url: str, headers: Mapping[str, str], seconds: float) -> Reply:
        """Follows redirects within the origin. All of it must end within `seconds`."""
        with deadline(seconds):
            for _ in range(_REDIRECT_LIMIT):
                reply = self._send(
                    "GET", url, {"Accept-Encoding": "gzip", **headers}, None, seconds, Delivery()
                )
                if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                    return reply
                try:
                    url = resolve(url, reply.headers["Location"])
                except InputError as error:
                    raise reply.failure(f"That is a redirect, but {error}") from None
        raise reply.failure("It redirects again and again. Check the URL.")

    def post(
        self,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes],
        seconds: float,
        silence: float,
    ) -> Reply:
        """Returns a 2xx only if the server took the whole body. A refusal may come at any point.

        Never follows a redirect, which would turn the POST into a GET and lose the body.
        """
        length = {"Content-Length": str(len(body))} if isinstance(body, bytes) else {}
        with deadline(seconds), closing(Delivery(wants_proof=True)) as delivery:
            reply = self._send("POST", url, {**length, **headers}, body, silence, delivery)
            if reply.ok and delivery.was_left_unread():
                raise HttpFailure(
                    f"{urlsplit(url).netloc} answered HTTP {reply.status} without reading all that we sent, "
                    "so that doesn't count. If this goes on, check the server and any gateway before it.",
                    Stage.DROPPED,
                    sent_whole=delivery.sent_whole,
                )
            return reply

    def _send(
        self, method: str, url: str, headers: Mapping[str, str], body: Any, silence: float, delivery: Delivery
    ) -> Reply:
        if (context := self._context()) is not self._adapter.context:
            self._adapter = _Adapter(context, self._proxy)  # open connections still show the old certificate
        request = PreparedRequest()
        request.method, request.url, request.body = method, url, body
        request.headers = CaseInsensitiveDict({"User-Agent": f"connector-agent/{__version__}", **headers})
        timeout = (min(_CONNECT_SECONDS, silence), silence)
        proxies = {"all": self._proxy.url} if self._proxy else None
        host = urlsplit(url).netloc
        try:
            with (
                following(delivery),
                self._adapter.send(request, stream=True, timeout=timeout, proxies=proxies) as response,
            ):
                content = bytearray()
                for chunk in response.iter_content(256 * 1024):
                    content += chunk
                    if len(content) > PAGE_LIMIT:
                        raise HttpFailure(
                            f"A reply from {host} is over the limit of 64 MiB. Use smaller pages.",
                            sent_whole=delivery.sent_whole,
                        )
                return Reply(url, response.status_code, response.headers, content, delivery.sent_whole)
        except (OSError, HTTPError, http.client.HTTPException) as error:
            failure = explain(error, host, self._has_certificate)
            failure.sent_whole = delivery.sent_whole
            if failure.stage is Stage.PROXY:
                self._adapter = _Adapter(context, self._proxy)  # looks the proxy's password up again
            raise failure from None
