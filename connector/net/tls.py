"""TLS contexts, and following certificate files as they are replaced."""

import math
import secrets
import ssl
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from connector.model.errors import ConfigError, ConnectorError
from connector.net.certificates import RENEW, Certificate, certificates_as_pem, key_as_pem
from connector.net.tls_files import TlsFiles, read_authorities, read_key_and_chain
from connector.support.files import nameless_file
from connector.support.health import Activity, Health, Subject
from connector.support.logs import log
from connector.support.secrets import redact

__all__ = ["Certificate", "Identity", "TlsFiles", "TlsMaterial", "load_material"]

_LOOK_EVERY_SECONDS = 1.0
_LOADING = Subject(Activity.LOADING_CERTIFICATE)
_RETRY_EVERY_SECONDS = 30.0


@dataclass(frozen=True)
class TlsMaterial:
    """The contents of `TlsFiles`. With no authorities, the system's are trusted."""

    certificate: Certificate | None
    key: PrivateKeyTypes | None = field(repr=False)
    authorities: str | None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.post_handshake_auth = True
        # OpenSSL 3 would answer a bare hang-up with an alert. The reset that follows that looks just
        # like the one from a server that left our upload unread.
        context.options |= getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
        if self.authorities:
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(cadata=self.authorities)
        else:
            context.load_default_certs()
        if self.certificate and self.key:
            _present(context, self.certificate, self.key)
        return context


def load_material(files: TlsFiles) -> TlsMaterial:
    certificate = key = authorities = None
    try:
        if files.certificate:
            key, chain = read_key_and_chain(files.certificate, files.key, files.password)
            certificate = Certificate.of(chain)
        if files.authority:
            authorities = certificates_as_pem(read_authorities(files.authority))
    except ConnectorError as error:
        raise ConfigError(redact(str(error))) from None
    return TlsMaterial(certificate, key, authorities)


def _present(context: ssl.SSLContext, certificate: Certificate, key: PrivateKeyTypes) -> None:
    # ssl reads a key only from a file, so the key passes through one, under a password used just once.
    password = secrets.token_hex(16).encode()
    with nameless_file() as file:
        path = Path(f"/proc/self/fd/{file.fileno()}")
        path.write_bytes(certificate.chain.encode() + key_as_pem(key, password))
        try:
            context.load_cert_chain(path, password=password)
        except ssl.SSLError as error:
            raise ConfigError(f"client_certificate: TLS can't use it ({error.reason}). {RENEW}") from None


class Identity:
    """The TLS context for the newest usable files. A half-replaced pair leaves the old one in use."""

    def __init__(self, files: TlsFiles, health: Health) -> None:
        self._files = files
        self._health = health
        self._lock = threading.Lock()
        self._stamp = files.stamp()
        self._look_at = 0.0
        self._retry_at = math.inf
        material = load_material(files)
        self._context = material.context()
        self.certificate = material.certificate

    def context(self) -> ssl.SSLContext:
        with self._lock:
            now = time.monotonic()
            if now >= self._look_at:
                self._look_at = now + _LOOK_EVERY_SECONDS
                stamp = self._files.stamp()
                if stamp != self._stamp or now >= self._retry_at:
                    self._stamp = stamp
                    self._replace()
            return self._context

    def _replace(self) -> None:
        try:
            material = load_material(self._files)
            if material.certificate and (reason := material.certificate.invalid_because(time.time())):
                raise ConfigError(reason)
            self._context = material.context()
        except ConnectorError as error:
            # The files may be sound and their password not yet replaced, which no stamp would show.
            self._retry_at = time.monotonic() + _RETRY_EVERY_SECONDS
            self._health.failed(_LOADING, f"The changed files are not in use yet. {error}")
            return
        self.certificate = material.certificate
        self._retry_at = math.inf
        self._health.succeeded(_LOADING)
        if self.certificate:
            log.info("Now using the certificate with SHA-256 fingerprint %s.", self.certificate.fingerprint)
