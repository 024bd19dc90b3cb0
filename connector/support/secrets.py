"""Values that are looked up when used, and kept out of everything we print."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from connector.model.errors import InputError
from connector.model.redaction import credentials_in, known_secrets, learn_secrets, redact, remember
from connector.support.text import read_text

__all__ = [
    "Secret",
    "SecretUrl",
    "is_reference",
    "known_secrets",
    "learn_secrets",
    "look_up",
    "redact",
    "remember",
    "reveal",
]

_REFERENCE = re.compile(r"\$\{(env|file|credential):\s*([^}]+?)\s*\}", re.IGNORECASE)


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
    if kind == "file":
        return _read(folder / name)
    store = Path(os.environ.get("CREDENTIALS_DIRECTORY", "/etc/credstore"))
    usual = f"/etc/credstore/{name}"
    hint = f" Put it in {usual}, and add LoadCredential={name}:{usual} to the unit."
    return _read(store / name, hint)


def _read(path: Path, hint: str = "") -> str:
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
        """The value as it is now, which is from then on removed from every message."""
        value = self._value()
        remember(value)
        return value

    def _value(self) -> str:
        return look_up(self.text, self.folder) if self.folder else self.text


class SecretUrl(Secret):
    """A URL, which is no secret itself but may have a password in it."""

    def reveal(self) -> str:
        url = self._value()
        for credential in credentials_in(url):
            remember(credential)
            remember(unquote(credential))
        return url


def reveal(secret: Secret | None) -> str | None:
    return secret.reveal() if secret else None
