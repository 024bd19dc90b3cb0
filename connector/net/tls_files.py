"""Reads certificates and keys in the forms that authorities and administrators hand out."""

import shlex
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs7, pkcs12

from connector.model.errors import InputError
from connector.support.secrets import Secret, reveal

_PEM = b"-----BEGIN "
_JAVA_KEYSTORES = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # how JKS and JCEKS files start
_CERTIFICATE_READERS = (
    x509.load_pem_x509_certificates,
    pkcs7.load_pem_pkcs7_certificates,
    lambda data: [x509.load_der_x509_certificate(data)],
    pkcs7.load_der_pkcs7_certificates,
)

# Windows writes BER, which is read well enough.
warnings.filterwarnings("ignore", message="PKCS#(7|12) .* could not be parsed as DER")


@dataclass(frozen=True)
class TlsFiles:
    """The files that a platform's or a source's keys name."""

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


def read_key_and_chain(
    path: Path, key_path: Path | None, secret: Secret | None
) -> tuple[PrivateKeyTypes, list[x509.Certificate]]:
    """The client's key, and its certificates with the key's own first."""
    data = _read("client_certificate", path)
    password = (reveal(secret) or "").encode() or None
    if _is_pkcs12(data):
        key, certificates = _open_pkcs12(path, data, password)
    else:
        certificates = _certificates("client_certificate", path, data)
        key = _private_key(key_path or path, password)
    for certificate in certificates:
        if certificate.public_key() == key.public_key():
            return key, _chain_from(certificate, certificates)
    raise InputError(
        f"client_certificate: {path} doesn't belong to the key in {key_path or 'that file'}. "
        "Replace both with a matching pair."
    )


def read_authorities(path: Path) -> list[x509.Certificate]:
    data = _read("ca_certificate", path)
    if _is_pkcs12(data):
        raise InputError(
            f"ca_certificate: {path} is a PKCS#12 file. Convert it, and name the new file: "
            f"openssl pkcs12 -nokeys -in {shlex.quote(str(path))} -out authorities.pem"
        )
    return _certificates("ca_certificate", path, data)


def _read(setting: str, path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        hint = " Make one with `connector cert request`." if setting == "client_certificate" else ""
        raise InputError(f"{setting}: {path} doesn't exist.{hint}") from None
    except OSError as error:
        raise InputError(
            f"{setting}: {path} can't be read: {error.strerror}. Check its owner and mode."
        ) from None
    if data.startswith(_JAVA_KEYSTORES):
        raise InputError(f"{setting}: {path} is a Java keystore. {_keystore_advice(setting, path)}")
    return data


def _keystore_advice(setting: str, path: Path) -> str:
    keystore = shlex.quote(str(path))
    if setting == "ca_certificate":
        return f"Convert it, and name the new file: keytool -list -rfc -keystore {keystore} > authorities.pem"
    return (
        "Convert it, and name the new file in client_certificate: "
        f"keytool -importkeystore -srckeystore {keystore} -destkeystore client.p12 -deststoretype PKCS12"
    )


def _is_pkcs12(data: bytes) -> bool:
    """Whether it is an ASN.1 sequence that starts with the version number 3, as only PKCS#12 does."""
    return data.startswith(b"\x30") and b"\x02\x01\x03\x30" in data[:10]


def _open_pkcs12(
    path: Path, data: bytes, password: bytes | None
) -> tuple[PrivateKeyTypes, list[x509.Certificate]]:
    try:
        key, certificate, others = pkcs12.load_key_and_certificates(data, password)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(
            f"client_certificate: {path} can't be opened as PKCS#12. Check client_key_password."
        ) from None
    if key is None:
        raise InputError(f"client_certificate: {path} holds no private key. Export it again with its key.")
    return key, [certificate, *others] if certificate else others


def _certificates(setting: str, path: Path, data: bytes) -> list[x509.Certificate]:
    for read in _CERTIFICATE_READERS:
        with suppress(ValueError, UnsupportedAlgorithm):
            return read(data)
    if b"CERTIFICATE REQUEST-----" in data:
        raise InputError(
            f"{setting}: {path} is a signing request. Name the certificate that was issued for it."
        )
    raise InputError(
        f"{setting}: {path} holds no certificate in PEM, DER or PKCS#7 form. "
        "PEM must be saved as ASCII or UTF-8."
    )


def _private_key(path: Path, password: bytes | None) -> PrivateKeyTypes:
    data = _read("client_key", path)
    if _is_pkcs12(data):
        raise InputError(
            f"client_key: {path} is a PKCS#12 file. Name it in client_certificate, and remove client_key."
        )
    load = serialization.load_pem_private_key if _PEM in data else serialization.load_der_private_key
    try:
        return load(data, None)
    except TypeError:  # how cryptography says that the key is encrypted
        if not password:
            raise InputError(f"client_key: {path} is encrypted. Set client_key_password.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(
            f"client_key: {path} holds no private key in PEM or DER form. "
            "Set client_key to the file that does."
        ) from None
    try:
        return load(data, password)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"client_key: {path} can't be opened. Check client_key_password.") from None


def _chain_from(ours: x509.Certificate, certificates: list[x509.Certificate]) -> list[x509.Certificate]:
    """Puts each certificate before its issuer's. A PKCS#7 file has no order, and TLS 1.2 needs one."""
    chain = [ours]
    rest = [certificate for certificate in certificates if certificate != ours]
    while issuers := [certificate for certificate in rest if certificate.subject == chain[-1].issuer]:
        chain.append(issuers[0])
        rest.remove(issuers[0])
    return chain + rest
