"""TLS contexts, and following certificate files as they are replaced."""

import os
import secrets
import ssl
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from connector.model.errors import ConfigError, ConnectorError
from connector.model.times import format_time
from connector.support.health import Health
from connector.support.logs import log
from connector.support.secrets import Secret, redact

WARN_DAYS = 30
_LOOK_EVERY = 1.0
_RETRY_EVERY = 30.0


@dataclass(frozen=True)
class TlsFiles:
    certificate: Path | None = None
    key: Path | None = None
    password: Secret | None = None
    authority: Path | None = None

    def stamp(self) -> list[object]:
        """Changes when any of the files does."""
        stamps: list[object] = []
        for path in filter(None, (self.certificate, self.key, self.authority)):
            try:
                status = path.stat()
                stamps.append((status.st_ino, status.st_size, status.st_ctime_ns))
            except OSError as error:
                stamps.append(error.errno)
        return stamps


@dataclass(frozen=True)
class Certificate:
    subject: str
    issuer: str
    fingerprint: str
    not_before: float
    not_after: float
    chain: str

    def days_left(self, now: float) -> float:
        return (self.not_after - now) / 86400

    def invalid_because(self, now: float) -> str | None:
        if now < self.not_before:
            return (
                f"The client certificate isn't valid until {format_time(self.not_before)}. Check the clock."
            )
        if now > self.not_after:
            return f"The client certificate expired on {format_time(self.not_after)}. {RENEW}"
        return None

    def expiry_warning(self, now: float) -> str | None:
        if 0 <= (days := self.days_left(now)) <= WARN_DAYS:
            when = f"in {days:.0f} days, on {format_time(self.not_after)}"
            return f"The client certificate expires {when}. {RENEW}"
        return self.invalid_because(now)


RENEW = "Make a new one with `connector cert request`, and register it with the platform."


@dataclass(frozen=True)
class TlsMaterial:
    """The contents of `TlsFiles`. The key is encrypted under a password made for this one use."""

    certificate: Certificate | None
    key: bytes = field(repr=False)
    password: bytes = field(repr=False)
    authorities: str | None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.post_handshake_auth = True
        if self.authorities:
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(cadata=self.authorities)
        else:
            context.load_default_certs()
        if self.certificate:
            with _file_in_memory() as file:
                file.write(self.certificate.chain.encode() + self.key)
                file.flush()
                try:
                    context.load_cert_chain(_path_of(file), password=self.password)
                except ssl.SSLError as error:
                    raise ConfigError(
                        f"client_certificate: TLS can't use it ({error.reason}). {RENEW}"
                    ) from None
        return context


def _file_in_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("identity"), "wb")
    return tempfile.NamedTemporaryFile()


def _path_of(file: IO[bytes]) -> str:
    return f"/proc/self/fd/{file.name}" if isinstance(file.name, int) else file.name


def load_material(files: TlsFiles) -> TlsMaterial:
    if not (files.certificate or files.authority):
        return TlsMaterial(None, b"", b"", None)
    from connector.net.certificates import read_authorities, read_identity

    password = secrets.token_hex(16).encode()
    try:
        certificate, key = read_identity(files, password) if files.certificate else (None, b"")
        authorities = read_authorities(files.authority) if files.authority else None
        return TlsMaterial(certificate, key, password, authorities)
    except ConnectorError as error:
        raise ConfigError(redact(str(error))) from None


class Identity:
    """The TLS context for the newest usable files. A half-replaced pair leaves the old one in use."""

    def __init__(
        self, files: TlsFiles, health: Health, load: Callable[[TlsFiles], TlsMaterial] = load_material
    ) -> None:
        self._files, self._health, self._load = files, health, load
        self._lock = threading.Lock()
        self._stamp = files.stamp()
        self._look_at = 0.0
        self._retry_at = float("inf")
        material = load(files)
        self.certificate, self._context = material.certificate, material.context()

    def context(self) -> ssl.SSLContext:
        with self._lock:
            if (now := time.monotonic()) >= self._look_at:
                self._look_at = now + _LOOK_EVERY
                if (stamp := self._files.stamp()) != self._stamp or now >= self._retry_at:
                    self._stamp = stamp
                    self._replace()
            return self._context

    def _replace(self) -> None:
        try:
            material = self._load(self._files)
            if material.certificate and (reason := material.certificate.invalid_because(time.time())):
                raise ConfigError(reason)
            self.certificate, self._context = material.certificate, material.context()
        except ConnectorError as error:
            self._retry_at = time.monotonic() + _RETRY_EVERY
            self._health.failed("certificate", f"The changed files are not in use yet. {error}")
            return
        self._retry_at = float("inf")
        self._health.succeeded("certificate")
        if self.certificate:
            log.info("Now using the certificate with SHA-256 fingerprint %s.", self.certificate.fingerprint)
