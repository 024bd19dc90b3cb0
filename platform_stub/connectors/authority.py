"""Makes the stub's own authority and server certificate, and client certificates for trials."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from connector.support.files import atomic_file
from platform_stub.errors import StubError
from platform_stub.storage.folder import DataFolder, write_private

_AUTHORITY = "Platform stub authority"
_PEM = serialization.Encoding.PEM
Key = ec.EllipticCurvePrivateKey


def issue_server_certificate(folder: DataFolder, hosts: Iterable[str]) -> Path:
    """Returns a file with key and certificate. The authority is made once, since connectors pin it."""
    authority = _authority_key(folder)
    key = ec.generate_private_key(ec.SECP256R1())
    names = [_host_name(host) for host in sorted({"localhost", "127.0.0.1", "::1", *hosts})]
    certificate = (
        _draft("Platform stub", key, _AUTHORITY, authority, days=397)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority, hashes.SHA256())
    )
    path = folder.keys / "server.pem"
    write_private(path, _key_pem(key) + certificate.public_bytes(_PEM))
    return path


def issue_client_certificate(folder: Path, name: str, connector: str) -> tuple[Path, Path]:
    """Writes a self-signed NAME.pem and its NAME.key."""
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(connector, key, connector, key, days=365)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    folder.mkdir(parents=True, exist_ok=True)
    certificate_path, key_path = folder / f"{name}.pem", folder / f"{name}.key"
    write_private(key_path, _key_pem(key))
    certificate_path.write_bytes(certificate.public_bytes(_PEM))
    return certificate_path, key_path


def _authority_key(folder: DataFolder) -> Key:
    path = folder.keys / "ca.key"
    if not path.exists():
        write_private(path, _key_pem(ec.generate_private_key(ec.SECP256R1())))
        folder.ca_file.unlink(missing_ok=True)
    key = None
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    if not isinstance(key, Key):
        raise StubError(f"{path} is damaged. Restore it, or delete it and give connectors the new ca.pem.")
    if not folder.ca_file.exists():
        certificate = _draft(_AUTHORITY, key, _AUTHORITY, key, days=3650).sign(key, hashes.SHA256())
        with atomic_file(folder.ca_file) as file:
            file.write(certificate.public_bytes(_PEM))
    return key


def _draft(subject: str, key: Key, issuer: str, issuer_key: Key, days: int) -> x509.CertificateBuilder:
    """Has the extensions that strict verification, the default since Python 3.13, asks for."""
    now = datetime.now(UTC)
    is_authority = subject == _AUTHORITY
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False
        )
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_pem(key: Key) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
