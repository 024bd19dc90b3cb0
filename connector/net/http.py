"""HTTP through requests, with our own trust, deadlines and limits."""

import base64
import gzip
import http.client
import ssl
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.exceptions import HTTPError

from connector import __version__
from connector.model.errors import InputError
from connector.net.connections import PlainConnection, TlsConnection
from connector.net.deadline import deadline
from connector.net.delivery import Delivery, Patience, following
from connector.net.failures import HttpFailure, Reached, explain
from connector.net.replies import PAGE_LIMIT, Reply, Stream
from connector.net.urls import resolve
from connector.support.secrets import Secret, remember, reveal

__all__ = ["PAGE_LIMIT", "HttpClient", "HttpRequest", "Proxy", "Reply", "basic_authorization"]

_USER_AGENT = f"connector-agent/{__version__}"
_REDIRECT_LIMIT = 5
_CHUNK_BYTES = 256 * 1024
# The last two come from a compressed body that is cut off or damaged.
_NETWORK_ERRORS = (OSError, HTTPError, http.client.HTTPException, EOFError, zlib.error)


def basic_authorization(username: str, password: str) -> str:
    credentials = base64.b64encode(f"{username}:{password}".encode()).decode()
    remember(credentials)
    return f"Basic {credentials}"


@dataclass(frozen=True)
class Proxy:
    """An HTTP proxy, and our login to it."""

    url: str
    username: str | None = None
    password: Secret | None = None

    def headers(self) -> dict[str, str]:
        if not self.username:
            return {}
        return {"Proxy-Authorization": basic_authorization(self.username, reveal(self.password) or "")}


@dataclass(frozen=True)
class HttpRequest:
    """What to send. A body that isn't `bytes` needs its Content-Length among the headers."""

    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | Iterable[bytes] | None = field(default=None, repr=False)


class _Adapter(HTTPAdapter):
    """Uses our context alone. By default requests would add certifi's roots to a pinned authority."""

    def __init__(self, context: ssl.SSLContext, proxy: Proxy | None) -> None:
        self.context = context
        self._proxy = proxy
        self._pools: dict[tuple[str, str], Any] = {}
        super().__init__(pool_maxsize=8)

    def get_connection_with_tls_context(self, request: Any, *arguments: Any, **keywords: Any) -> Any:
        """Working out the pool takes a tenth of a small upload's time, so the answer is kept."""
        origin = urlsplit(request.url)[:2]
        if origin not in self._pools:
            self._pools[origin] = super().get_connection_with_tls_context(request, *arguments, **keywords)
        return self._pools[origin]

    def close(self) -> None:
        self._pools.clear()
        super().close()

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True, None)
        return host, {"ssl_context": self.context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        # requests calls this with each pool before it is used, so it is also the place to set its class.
        conn.ConnectionCls = TlsConnection if conn.scheme == "https" else PlainConnection

    def request_url(self, request: Any, proxies: Any) -> Any:
        return super().request_url(request, proxies) if proxies else request.path_url

    def build_response(self, req: Any, resp: Any) -> Response:
        """We keep no cookies and guess no encodings, which would take a tenth of a small upload's time."""
        response = Response()
        response.request, response.raw, response.status_code = req, resp, resp.status
        response.headers = CaseInsensitiveDict(resp.headers)
        return response

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        return self._proxy.headers() if self._proxy else {}


class HttpClient:
    """Safe to share between threads. With no Session, the environment and .netrc have no say."""

    def __init__(
        self,
        context: Callable[[], ssl.SSLContext],
        proxy: Proxy | None = None,
        has_certificate: bool = False,
        connect_seconds: float = 30.0,
    ) -> None:
        self._context = context
        self._proxy = proxy
        self._has_certificate = has_certificate
        self._connect_seconds = connect_seconds
        self._adapter = _Adapter(context(), proxy)

    def close(self) -> None:
        self._adapter.close()

    def get(self, url: str, headers: Mapping[str, str], seconds: float) -> Reply:
        """Follows redirects within the origin. All of it must end within `seconds`."""
        with self.open(HttpRequest("GET", url, headers), seconds) as stream:
            reply = stream.read()
        if location := redirect_target(reply):
            try:
                resolve(reply.url, location)
            except InputError as error:
                raise reply.failure(f"That is a redirect, but {error}") from None
            raise reply.failure("It redirects again and again. Check the URL.")
        return reply

    def post(
        self,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes],
        seconds: float,
        silence: float,
    ) -> Reply:
        """An upload. Returns a 2xx only if the server took the whole body; a refusal may come at any point.

        Never follows a redirect, which would turn the POST into a GET and lose the body.
        """
        with deadline(seconds), closing(Delivery(wants_proof=True)) as delivery:
            with self._exchange(HttpRequest("POST", url, headers, body), silence, delivery) as stream:
                reply = stream.read()
            if reply.ok and delivery.was_left_unread():
                raise HttpFailure(
                    f"{urlsplit(url).netloc} answered HTTP {reply.status} without reading all that we sent, "
                    "so that doesn't count. If this goes on, check the server and any gateway before it.",
                    reached=Reached.DROPPED,
                    sent_whole=delivery.sent_whole,
                )
            return reply

    def ask_once(self, request: HttpRequest, seconds: float) -> Reply:
        """One request and its reply, whatever that is."""
        with deadline(seconds), self._exchange(request, seconds, Delivery()) as stream:
            return stream.read()

    @contextmanager
    def open(
        self, request: HttpRequest, seconds: float, patience: Patience | None = None
    ) -> Iterator[Stream]:
        """A reply to read inside the `with` block, and within `seconds`.

        A redirect is followed if that is safe, and is otherwise the reply.
        """
        request = replace(request, headers={"Accept-Encoding": "gzip", **request.headers})
        with deadline(seconds):
            for redirects in range(_REDIRECT_LIMIT + 1):
                with self._exchange(request, seconds, Delivery(patience=patience)) as stream:
                    redirected = _redirected(request, stream.head)
                    if redirected is None or redirects == _REDIRECT_LIMIT:
                        yield stream
                        return
                    stream.read()  # so that the connection can be used again
                request = redirected

    @contextmanager
    def _exchange(self, request: HttpRequest, silence: float, delivery: Delivery) -> Iterator[Stream]:
        context = self._context()
        if context is not self._adapter.context:
            self._adapter = _Adapter(context, self._proxy)  # open connections still show the old certificate
        with self._explaining(request, delivery), following(delivery):
            response = self._adapter.send(
                _prepared(request),
                stream=True,
                timeout=(min(self._connect_seconds, silence), silence),
                proxies={"all": self._proxy.url} if self._proxy else None,
            )

        def chunks() -> Iterator[bytes]:
            with self._explaining(request, delivery):
                yield from _body_of(response)

        with response:
            head = Reply(
                url=request.url,
                status=response.status_code,
                headers=response.headers,
                body=bytearray(),
                sent_whole=delivery.sent_whole,
            )
            yield Stream(head, chunks())

    @contextmanager
    def _explaining(self, request: HttpRequest, delivery: Delivery) -> Iterator[None]:
        try:
            yield
        except _NETWORK_ERRORS as error:
            failure = explain(error, urlsplit(request.url).netloc, self._has_certificate)
            failure.sent_whole = delivery.sent_whole
            if failure.reached is Reached.PROXY:
                # A new adapter looks the proxy's password up again.
                self._adapter = _Adapter(self._adapter.context, self._proxy)
            raise failure from None


def redirect_target(reply: Reply) -> str | None:
    return reply.headers.get("Location") if reply.status in (301, 302, 303, 307, 308) else None


def _redirected(request: HttpRequest, reply: Reply) -> HttpRequest | None:
    location = redirect_target(reply)
    if not location:
        return None
    try:
        url = resolve(request.url, location)
    except InputError:
        return None
    if reply.status == 303:  # the answer is ready at another address
        return HttpRequest("GET", url, request.headers)
    if request.method == "POST" and reply.status in (301, 302):  # by custom, these would drop the body
        return None
    return replace(request, url=url)


def _prepared(request: HttpRequest) -> PreparedRequest:
    prepared: Any = PreparedRequest()
    prepared.method = request.method
    prepared.url = request.url
    prepared.body = request.body
    prepared.headers = CaseInsensitiveDict({"User-Agent": _USER_AGENT, **request.headers})
    if isinstance(request.body, bytes):
        prepared.headers["Content-Length"] = str(len(request.body))
    return prepared  # type: ignore[no-any-return]


def _body_of(response: Response) -> Iterator[bytes]:
    if response.headers.get("Content-Encoding", "").lower() not in ("gzip", "x-gzip"):
        yield from response.iter_content(_CHUNK_BYTES)
        return
    # urllib3 would unzip it too, but doesn't notice when the end is missing.
    with gzip.GzipFile(fileobj=response.raw, mode="rb") as unzipped:
        while chunk := unzipped.read(_CHUNK_BYTES):
            yield chunk
