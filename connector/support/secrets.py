"""Values that are looked up when used, and kept out of everything we print."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from connector.model.errors import InputError

_REFERENCE = re.compile(r"\$\{(env|file|credential):\s*([^}]+?)\s*\}", re.IGNORECASE)
_IN_URL = re.compile(
    r"(://[^/\s:@]*:)(\S+)(@)|((?:password|pwd|[?&][\w-]*(?:key|token|secret|sig))=)([^&;\s]+)", re.IGNORECASE
)
_known: frozenset[str] = frozenset()


def remember(secret: str) -> None:
    """From now on, `redact` removes this text."""
    global _known
    if secret and secret not in _known:
        in_json = json.dumps(secret)[1:-1]
        _known = _known | {
            secret,
            quote(secret, safe=""),
            repr(secret)[1:-1],
            in_json,
            in_json.replace("/", "\\/"),
        }


def known_secrets() -> frozenset[str]:
    """For a worker, which must be able to remove what the daemon has looked up."""
    return _known


def learn_secrets(secrets: frozenset[str]) -> None:
    global _known
    _known = _known | secrets


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        if secret in text:
            # A very short secret is removed only as a whole word, or messages would be unreadable.
            pattern = re.escape(secret) if len(secret) > 3 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "***", text)
    return _IN_URL.sub(r"\1\4***\3", text)


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def look_up(text: str, folder: Path) -> str:
    """The value behind `${env:NAME}`, `${file:PATH}` or `${credential:NAME}`; other text as it is."""
    match = _REFERENCE.fullmatch(text)
    if not match:
        return text
    kind, name = match[1].lower(), match[2]
    if kind == "env":
        if name not in os.environ:
            raise InputError(f"the environment variable {name} is not set.")
        return os.environ[name]
    path, hint = folder / name, ""
    if kind == "credential":
        path = Path(os.environ.get("CREDENTIALS_DIRECTORY", "/etc/credstore"), name)
        hint = f" Put it in /etc/credstore/{name}, and add LoadCredential={name} to the unit."
    from connector.support.text import read_text

    try:
        return read_text(path).rstrip("\n")
    except InputError as error:
        raise InputError(f"{path}: {error}{hint}") from None


@dataclass(frozen=True)
class Secret:
    """A password or token. Without a folder it is always literal."""

    text: str = field(repr=False)
    folder: Path | None = None

    def reveal(self) -> str:
        value = self._value()
        remember(value)
        return value

    def _value(self) -> str:
        return look_up(self.text, self.folder) if self.folder else self.text


class SecretUrl(Secret):
    """A URL, which is no secret itself but may have a password in it."""

    def reveal(self) -> str:
        url = self._value()
        for match in _IN_URL.finditer(url):
            remember(match[2] or match[5])
            remember(unquote(match[2] or match[5]))
        return url


def reveal(secret: Secret | None) -> str | None:
    return secret.reveal() if secret else None
