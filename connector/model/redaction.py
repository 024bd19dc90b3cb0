"""Removes secrets from text.

A server that echoes a secret may escape it, change its letter case or cut it short. So the text is
searched as it is and with its escapes undone, and a long enough piece of a secret counts as the
secret. This lives in `model` so that everything that shortens text can remove secrets first.
"""

import base64
import html
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

Span = tuple[int, int]

_PIECE = 12  # characters: fewer would hide the ordinary words that some secrets are made of
_ANY_CASE_FROM = 8
_INSIDE_WORDS_FROM = 4
_ESCAPE_LAYERS = 3
_MARGIN = 4096

_CREDENTIAL_IN_URL = re.compile(
    r"://[^/\s:@]*:(?P<password>\S+)@"
    r"|(?:password|pwd|[?&][\w-]*(?:key|token|secret|sig))=(?P<value>[^&;\s]+)",
    re.IGNORECASE,
)
# Each of those has one of these, which are far quicker to look for: `://`, or a name of two letters and `=`.
_SIGN_OF_A_CREDENTIAL = re.compile(r"://|=(?<=\w\w=)")
_ESCAPE = re.compile(
    r"(?P<percent>(?:%[89a-f][0-9a-f])+|%[0-7][0-9a-f])"
    r"|(?P<bytes>(?:\\x[0-9a-f]{2})+)"
    r"|(?P<utf16>\\ud[89ab][0-9a-f]{2}\\u[0-9a-f]{4}|[\\%]u[0-9a-f]{4})"
    r"|(?P<entity>&#?\w{1,10};)"
    r"|\\(?P<character>.)",
    re.IGNORECASE,
)
_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}

_known: frozenset[str] = frozenset()
_changing = threading.Lock()


def remember(secret: str) -> None:
    """From now on, `redact` removes this text."""
    if secret.strip():
        learn_secrets(frozenset([secret]))


def forget(secret: str) -> None:
    """For an access token that has been replaced, or years of them would pile up."""
    global _known
    with _changing:
        _known -= {secret}


def known_secrets() -> frozenset[str]:
    """For a worker, which must be able to remove what the daemon has looked up."""
    return _known


def learn_secrets(secrets: frozenset[str]) -> None:
    global _known
    with _changing:
        _known |= secrets


def credentials_in(url: str) -> list[str]:
    """A URL's password, and the values in its query string that are named like keys."""
    return [url[start:end] for start, end in _credential_spans(url)]


def redact(text: str) -> str:
    return redact_start(text, len(text))


def redact_start(text: str, length: int) -> str:
    """The first `length` characters, with no part of a secret left, even of one that runs past them."""
    searched = text[: length + _MARGIN]
    parts: list[str] = []
    shown_from = 0
    for start, end in sorted([*_secret_spans(searched), *_credential_spans(searched)]):
        if start >= length:
            break
        if start > shown_from or not parts:
            parts += [searched[shown_from:start], "***"]
        shown_from = max(shown_from, end)
    return "".join(parts) + searched[shown_from:length]


def _credential_spans(text: str) -> Iterator[Span]:
    if not _SIGN_OF_A_CREDENTIAL.search(text):
        return
    for match in _CREDENTIAL_IN_URL.finditer(text):
        yield match.span("password" if match["password"] else "value")


def _secret_spans(text: str) -> Iterator[Span]:
    if not _known:
        return
    finder = _finder(_known)
    for reading in _readings(text):
        for start, end in finder.find(reading.text):
            yield reading.starts[start], reading.ends[end - 1]


@dataclass(frozen=True)
class _Reading:
    """A text with some escapes undone, and where in the original each character came from."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    def unescaped(self) -> "_Reading":
        text = ""
        starts: list[int] = []
        ends: list[int] = []
        copied_to = 0
        for escape in _ESCAPE.finditer(self.text):
            before = slice(copied_to, escape.start())
            meaning = _meaning_of(escape)
            text += self.text[before] + meaning
            starts += [*self.starts[before], *[self.starts[escape.start()]] * len(meaning)]
            ends += [*self.ends[before], *[self.ends[escape.end() - 1]] * len(meaning)]
            copied_to = escape.end()
        rest = slice(copied_to, None)
        return _Reading(text + self.text[rest], [*starts, *self.starts[rest]], [*ends, *self.ends[rest]])


def _readings(text: str) -> Iterator[_Reading]:
    """The text itself, and then with one layer of escapes after another undone."""
    reading = _Reading(text, starts=range(len(text)), ends=range(1, len(text) + 1))
    yield reading
    for _ in range(_ESCAPE_LAYERS):
        if not _ESCAPE.search(reading.text):
            return
        reading = reading.unescaped()
        yield reading


def _meaning_of(escape: re.Match[str]) -> str:
    match escape.lastgroup:
        case "percent" | "bytes":
            return unquote(re.sub(r"\\[xX]", "%", escape[0]))
        case "utf16":
            return bytes.fromhex(re.sub(r"[\\%][uU]", "", escape[0])).decode("utf-16-be", "replace")
        case "entity":
            return html.unescape(escape[0])
    return _CONTROL_CHARACTERS.get(escape["character"], escape["character"])


def _forms_of(secret: str) -> set[str]:
    """What a secret may turn into, other than by escapes."""
    data = secret.encode(errors="replace")
    forms = {
        secret,
        " ".join(secret.split()),
        secret.replace("'", "''"),  # in SQL and OData
        secret.replace('"', '""'),  # in CSV
        secret.replace(" ", "+"),  # in a form
        secret.replace("+", " "),
        data.decode("latin-1"),  # read in the wrong character set, one way or the other
        secret.encode("latin-1", "replace").decode(errors="replace"),
    }
    # A secret may itself hold what looks like an escape, which is undone along with the real ones.
    forms |= {reading.text for reading in _readings(secret) if len(reading.text) >= _INSIDE_WORDS_FROM}
    if len(secret) >= _INSIDE_WORDS_FROM:
        forms |= {data.hex(), *_base64_forms(data)}
    return forms


def _base64_forms(data: bytes) -> Iterator[str]:
    """Inside a longer text, the spelling depends on where the secret falls among groups of three bytes."""
    for offset in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            spelled = encode(bytes(offset) + data).decode()
            # The characters at each end also hold bits of the neighbours.
            first = (offset * 8 + 5) // 6
            last = (offset + len(data)) * 8 // 6
            yield spelled[first:last]


def _lower(text: str) -> str:
    """In lower case, and still of the same length."""
    return text.replace("İ", "i").lower()


class _Finder:
    """Finds the forms of a set of secrets in a text."""

    def __init__(self, secrets: frozenset[str]) -> None:
        self._pieces: set[str] = set()
        short_forms = []
        for secret in secrets:
            for form in filter(None, _forms_of(secret)):
                if len(form) < _PIECE:
                    short_forms.append(form)
                else:
                    self._pieces.update(_pieces_of(form))
        patterns = map(_pattern_for, sorted(short_forms, key=len, reverse=True))
        self._short = re.compile("|".join(patterns)) if short_forms else None

    def find(self, text: str) -> Iterator[Span]:
        if self._short:
            yield from (match.span() for match in self._short.finditer(text))
        if self._pieces:
            for start, piece in enumerate(_pieces_of(text)):
                if piece in self._pieces:
                    yield start, start + _PIECE


def _pieces_of(text: str) -> Iterator[str]:
    lower = _lower(text)
    return (lower[start : start + _PIECE] for start in range(len(lower) - _PIECE + 1))


def _pattern_for(form: str) -> str:
    """The shorter a secret, the more exactly it must match, or messages would be unreadable."""
    if len(form) >= _ANY_CASE_FROM:
        return f"(?i:{re.escape(form)})"
    if len(form) >= _INSIDE_WORDS_FROM:
        return re.escape(form)
    return rf"(?<!\w){re.escape(form)}(?!\w)"


@lru_cache(maxsize=1)
def _finder(secrets: frozenset[str]) -> _Finder:
    return _Finder(secrets)
