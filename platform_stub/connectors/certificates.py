"""The registry of client certificates, and the TLS contexts that follow it."""

import json
import ssl
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from platform_stub.errors import Forbidden, Invalid, NotFound
from platform_stub.requests.queue import check_connector_name
from platform_stub.storage.database import Database, record


@dataclass(frozen=True)
class Registration:
    fingerprint: str
    subject: str
    expires_at: datetime
    connectors: tuple[str, ...]


def read_certificate(content: bytes) -> x509.Certificate:
    """The first certificate of a PEM chain, or a DER one. A key in the same file is passed over."""
    if b"CERTIFICATE REQUEST-----" in content:
        raise Invalid(
            "this is a signing request. Have an authority sign it, or make a certificate with "
            "`connector cert request --self-signed`",
            "certificate",
        )
    try:
        if b"-----BEGIN" in content:
            return x509.load_pem_x509_certificates(content)[0]
        return x509.load_der_x509_certificate(content)
    except (ValueError, x509.InvalidVersion):
        raise Invalid(
            "this is not a PEM or DER certificate; `connector cert export` prints the one to register",
            "certificate",
        ) from None


def fingerprint_of(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def server_context(identity: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity)
    return context


class CertificateRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, certificate: x509.Certificate, connector: str) -> Registration:
        """Registering a certificate again adds to the names it may act as."""
        check_connector_name(connector)
        fingerprint = fingerprint_of(certificate)
        with self._database.transaction():
            names = sorted({connector, *self._connectors(fingerprint)})
            self._database.change(
                "INSERT OR REPLACE INTO certificates VALUES (?, ?, ?, ?, ?)",
                fingerprint,
                certificate.subject.rfc4514_string(),
                certificate.public_bytes(serialization.Encoding.PEM).decode(),
                certificate.not_valid_after_utc,
                json.dumps(names),
            )
            return next(entry for entry in self.all() if entry.fingerprint == fingerprint)

    def remove(self, fingerprint: str) -> None:
        if not self._database.change("DELETE FROM certificates WHERE fingerprint = ?", fingerprint):
            raise NotFound("That certificate is not registered.")

    def all(self) -> list[Registration]:
        rows = self._database.rows("SELECT * FROM certificates ORDER BY connectors, expires_at")
        return [record(Registration, row, connectors=tuple(json.loads(row["connectors"]))) for row in rows]

    def connector_names(self) -> list[str]:
        return sorted({name for entry in self.all() for name in entry.connectors})

    def authorise(self, fingerprint: str) -> tuple[str, ...]:
        """The names a certificate may act as.

        The handshake alone proves too little: a registered authority can sign any name, and an open
        connection outlives a removal.
        """
        if names := self._connectors(fingerprint):
            return names
        raise Forbidden("This client certificate is not registered. Use `platform-stub register`.")

    def listening_context(self, identity: Path) -> ssl.SSLContext:
        """Asks for a registered certificate. A context can't forget one, so changes swap in a new context."""
        contexts: dict[str, ssl.SSLContext] = {}

        def trusting(pems: str) -> ssl.SSLContext:
            context = server_context(identity)
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            if pems:
                context.load_verify_locations(cadata=pems)
            return context

        def choose(connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _context: object) -> None:
            pems = self._database.value("SELECT group_concat(pem, '') FROM certificates") or ""
            if pems not in contexts:
                contexts.clear()
                contexts[pems] = trusting(pems)
            connection.context = contexts[pems]

        listening = trusting("")
        listening.sni_callback = choose
        return listening

    def _connectors(self, fingerprint: str) -> tuple[str, ...]:
        names = self._database.value("SELECT connectors FROM certificates WHERE fingerprint = ?", fingerprint)
        return tuple(json.loads(names)) if names else ()
