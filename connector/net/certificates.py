"""Reads and makes certificates and keys."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

from connector.model.errors import InputError, quoted
from connector.net.tls import Certificate, TlsFiles
from connector.support.secrets import reveal

_PEM = b"-----BEGIN "
_WRONG_PASSWORD = "Check client_key_password."


def _read(key: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        hint = " Make one with `connector cert request`." if key == "client_certificate" else ""
        raise InputError(f"{key}: {path} doesn't exist.{hint}") from None
    except OSError as error:
        raise InputError(
            f"{key}: {path} can't be read: {error.strerror}. Check its owner and mode."
        ) from None


def _certificates(key: str, path: Path, data: bytes) -> list[x509.Certificate]:
    try:
        return (
            x509.load_pem_x509_certificates(data) if _PEM in data else [x509.load_der_x509_certificate(data)]
        )
    except ValueError:
        raise InputError(f"{key}: {path} holds no certificate in PEM or DER form.") from None


def _private_key(path: Path, data: bytes, password: bytes | None) -> PrivateKeyTypes:
    if b"PRIVATE KEY-----" not in data:
        raise InputError(
            f"client_key: {path} holds no PEM private key. Set client_key to the file that does."
        )
    encrypted = b"ENCRYPTED" in data
    if encrypted and not password:
        raise InputError(f"client_key: {path} is encrypted. Set client_key_password.")
    try:
        return serialization.load_pem_private_key(data, password if encrypted else None)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"client_key: {path} can't be opened. {_WRONG_PASSWORD}") from None


def _key_and_chain(files: TlsFiles, path: Path) -> tuple[PrivateKeyTypes, list[x509.Certificate]]:
    data = _read("client_certificate", path)
    password = (reveal(files.password) or "").encode() or None
    if _PEM in data or (files.key and path.suffix.lower() not in (".p12", ".pfx")):
        chain = _certificates("client_certificate", path, data)
        return _private_key(files.key or path, _read("client_key", files.key or path), password), chain
    try:
        key, leaf, others = pkcs12.load_key_and_certificates(data, password)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(
            f"client_certificate: {path} is not PEM, and can't be opened as PKCS#12. {_WRONG_PASSWORD}"
        ) from None
    if key is None:
        raise InputError(f"client_certificate: {path} holds no private key. Export it again with its key.")
    return key, [leaf, *others] if leaf else others


def _pem(chain: list[x509.Certificate]) -> str:
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in chain)


def _key_pem(key: PrivateKeyTypes, password: bytes | None) -> bytes:
    protection = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, protection)


def read_identity(files: TlsFiles, protect_with: bytes) -> tuple[Certificate, bytes]:
    """The certificate that belongs to the key, and the key as encrypted PEM."""
    assert files.certificate
    key, chain = _key_and_chain(files, files.certificate)
    leaf = next((candidate for candidate in chain if candidate.public_key() == key.public_key()), None)
    if leaf is None:
        raise InputError(
            f"client_certificate: {files.certificate} doesn't belong to the key in "
            f"{files.key or 'that file'}. Replace both with a matching pair."
        )
    certificate = Certificate(
        subject=leaf.subject.rfc4514_string(),
        issuer=leaf.issuer.rfc4514_string(),
        fingerprint=leaf.fingerprint(hashes.SHA256()).hex(":").upper(),
        not_before=leaf.not_valid_before_utc.timestamp(),
        not_after=leaf.not_valid_after_utc.timestamp(),
        chain=_pem([leaf, *(other for other in chain if other != leaf)]),
    )
    return certificate, _key_pem(key, protect_with)


def read_authorities(path: Path) -> str:
    return _pem(_certificates("ca_certificate", path, _read("ca_certificate", path)))


def _parse_subject(text: str) -> x509.Name:
    spelled = re.sub(
        r"(^|(?<!\\),)\s*(\w+)\s*=\s*", lambda part: f"{part[1]}{part[2].upper()}=", text.strip()
    )
    aliases = {"S": x509.NameOID.STATE_OR_PROVINCE_NAME} | dict.fromkeys(
        ("E", "EMAILADDRESS"), x509.NameOID.EMAIL_ADDRESS
    )
    try:
        if subject := x509.Name.from_rfc4514_string(spelled, aliases):
            return subject
    except ValueError:
        pass
    raise InputError(f"{quoted(text)} is not a distinguished name like 'CN=plant-north,O=Example Ltd,C=GB'.")


def make_identity(subject: str, password: bytes | None, self_signed_days: int | None) -> tuple[bytes, bytes]:
    """A new key, with a self-signed certificate or else a signing request, both as PEM."""
    name = _parse_subject(subject)
    key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
    builder: x509.CertificateBuilder | x509.CertificateSigningRequestBuilder
    if self_signed_days:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=self_signed_days),
        ).add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
    else:
        builder = x509.CertificateSigningRequestBuilder(name)
    signing_only = x509.KeyUsage(True, *[False] * 8)
    for extension, critical in (
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (signing_only, True),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), False),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
    ):
        builder = builder.add_extension(extension, critical)
    return _key_pem(key, password), builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
