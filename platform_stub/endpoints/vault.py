"""Encrypts endpoints' secrets with a key that is kept outside the database."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from platform_stub.errors import Conflict
from platform_stub.storage.folder import write_private


class Vault:
    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file

    def seal(self, secrets: Mapping[str, str]) -> str:
        return self._cipher.encrypt(json.dumps(dict(secrets)).encode()).decode() if secrets else ""

    def open(self, sealed: str) -> dict[str, str]:
        try:
            return dict(json.loads(self._cipher.decrypt(sealed))) if sealed else {}
        except InvalidToken:
            raise Conflict(
                f"The endpoint's secrets were encrypted with another {self._key_file.name}. "
                "Restore that file, or enter the secrets again."
            ) from None

    @cached_property
    def _cipher(self) -> Fernet:
        if not self._key_file.exists():
            write_private(self._key_file, Fernet.generate_key())
        try:
            return Fernet(self._key_file.read_bytes())
        except ValueError:
            raise Conflict(
                f"{self._key_file} is damaged. Restore it, or delete it and enter the secrets again."
            ) from None
