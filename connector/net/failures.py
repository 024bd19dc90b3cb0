"""Turns what goes wrong on the network into a cause and something to do."""

import re
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from urllib3 import exceptions as urllib3_errors

from connector.model.failures import PlatformTrouble

CERTIFICATE_HINT = (
    "Check that the client certificate is in date (`connector cert show`) and registered for this "
    "connector (`connector cert export` prints what to register)."
)
_LONGEST_RETRY_AFTER = 3600.0


class Reached(Enum):
    """How far an exchange got."""

    CONNECT = auto()
    PROXY = auto()
    TLS = auto()
    DROPPED = auto()
    TIMEOUT = auto()
    REPLY = auto()


@dataclass
class HttpFailure(PlatformTrouble):
    """An exchange that went wrong. A source that speaks HTTP turns it into a failure of its own."""

    message: str
    reached: Reached = Reached.REPLY
    status: int | None = None
    retry_after: float = 0.0
    sent_whole: bool = False  # all of the request was written, so the server may have acted on it

    def __str__(self) -> str:
        return self.message


def http_date(text: str) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return None


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks us to wait, or 0."""
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return min(float(text), _LONGEST_RETRY_AFTER)
    until = http_date(text)
    if until is None:
        return 0.0
    # Counted on the server's own clock where it shows one, since ours may differ.
    now = http_date(headers.get("Date", "")) or time.time()
    return min(max(until - now, 0.0), _LONGEST_RETRY_AFTER)


def _causes(error: BaseException) -> list[BaseException]:
    """The error and all that it wraps, outermost first. Each library wraps in a way of its own."""
    causes = [error]
    for cause in causes:
        inner = (cause.__cause__, getattr(cause, "reason", None), *cause.args)
        causes += [item for item in inner if isinstance(item, BaseException) and item not in causes]
    return causes


def explain(error: BaseException, host: str, has_certificate: bool) -> HttpFailure:
    """`has_certificate` says that we showed one, which may be why a server hangs up."""
    causes = _causes(error)
    detail = getattr(causes[-1], "strerror", None) or str(causes[-1])

    def find(*kinds: type[BaseException]) -> BaseException | None:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    if untrusted := find(ssl.SSLCertVerificationError):
        why = getattr(untrusted, "verify_message", "").rstrip(".")
        return HttpFailure(
            f"The certificate of {host} isn't trusted: {why}. "
            "Check the URL's host, and set ca_certificate to the authority that issued it.",
            Reached.TLS,
        )
    if find(urllib3_errors.ProxyError) and not find(ssl.SSLError, ConnectionResetError):
        # http.client gives the proxy's status only inside its message.
        refused = re.search(r"failed: (401|403|407)", detail)
        keys = "proxy_username and proxy_password" if refused else "proxy_url"
        message = f"The proxy didn't connect us to {host}: {detail}. Check {keys}."
        return HttpFailure(message, Reached.PROXY, status=int(refused[1]) if refused else None)
    if find(socket.gaierror):
        return HttpFailure(
            f"The name in {host} can't be looked up: {detail}. Check the URL and this host's DNS, "
            "or set proxy_url.",
            Reached.CONNECT,
        )
    if find(urllib3_errors.ConnectTimeoutError):  # also the base class of a refused connection
        return HttpFailure(
            f"Can't connect to {host}: {detail}. Check the URL, that the server is up, "
            "and that the firewall lets us out.",
            Reached.CONNECT,
        )
    if find(TimeoutError, urllib3_errors.TimeoutError):
        return HttpFailure(
            f"{host} didn't answer in time. Check the server and the network.", Reached.TIMEOUT
        )
    reason = str(getattr(find(ssl.SSLError), "reason", None) or "").lower().replace("_", " ")
    if "alert" in reason:
        return HttpFailure(f"{host} refused the TLS handshake ({reason}). {CERTIFICATE_HINT}", Reached.TLS)
    if reason and "eof" not in reason:
        return HttpFailure(
            f"TLS with {host} failed ({reason}). Check that this port speaks https.", Reached.TLS
        )
    hint = f" If this goes on, it may be refusing us. {CERTIFICATE_HINT}" if has_certificate else ""
    return HttpFailure(f"{host} closed the connection without a whole reply.{hint}", Reached.DROPPED)
