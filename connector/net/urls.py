"""Checks on URLs."""

from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

from connector.model.errors import InputError, quoted
from connector.model.redaction import redact


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    usual_port = 443 if parts.scheme == "https" else 80
    return parts.scheme, parts.hostname or "", parts.port or usual_port


def resolve(base: str, link: str) -> str:
    """Where a link leads. Another origin would be handed our certificate or token, so it is refused."""
    try:
        url = urljoin(base, link)
        # Parsers disagree about a backslash or an @ before the host.
        if origin(url) == origin(base) and not {"\\", "@"} & set(urlsplit(url).netloc):
            return url
    except ValueError:
        pass
    address = redact(link).partition("?")[0]
    raise InputError(f"it points to another server ({quoted(address, 100)}), so it isn't followed.")


def web_url(*schemes: str) -> Callable[[str], str]:
    """A parser for a key whose value is a URL with one of these schemes."""

    def parse(text: str) -> str:
        try:
            scheme, host, _ = origin(text)
            text.encode("ascii")
        except ValueError:
            scheme = host = ""
        if scheme not in schemes or not host or " " in text:
            starts = " or ".join(f"{name}://" for name in schemes)
            raise InputError(
                f"it must be a URL that starts with {starts}, in ASCII, with no spaces or quotes."
            )
        if "@" in urlsplit(text).netloc:
            raise InputError("it can't hold a user or password. They have keys of their own.")
        return scheme + text[len(scheme) :]

    return parse
