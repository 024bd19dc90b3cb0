"""What we know of a client certificate, and making a new one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from connector.model.errors import InputError, quoted
from connector.model.times import format_time

WARN_DAYS = 30
RENEW = "Make a new one with `connector cert request`, and register it with the platform."

# As Windows and OpenSSL write them.
_NAME_ALIASES = {
    "S": x509.NameOID.STATE_OR_PROVINCE_NAME,
    "E": x509.NameOID.EMAIL_ADDRESS,
    "EMAILADDRESS": x509.NameOID.EMAIL_ADDRESS,
}
_SIGNING_ONLY = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Certificate:
    """A client certificate. `chain` is PEM, with this certificate first."""

    subject: str
    issuer: str
    fingerprint: str
    not_before: float
    not_after: float
    chain: str

    @classmethod
    def of(cls, chain: Sequence[x509.Certificate]) -> "Certificate":
        ours = chain[0]
        return cls(
            subject=ours.subject.rfc4514_string(),
            issuer=ours.issuer.rfc4514_string(),
            fingerprint=ours.fingerprint(hashes.SHA256()).hex(":").upper(),
            not_before=ours.not_valid_before_utc.timestamp(),
            not_after=ours.not_valid_after_utc.timestamp(),
            chain=certificates_as_pem(chain),
        )

    def days_left(self, now: float) -> float:
        return (self.not_after - now) / 86400

    def invalid_because(self, now: float) -> str | None:
        if now < self.not_before:
            start = format_time(self.not_before)
            return f"The client certificate isn't valid until {start}. Check the clock."
        if now > self.not_after:
            return f"The client certificate expired on {format_time(self.not_after)}. {RENEW}"
        return None

    def expiry_warning(self, now: float) -> str | None:
        days = self.days_left(now)
        if 0 <= days <= WARN_DAYS:
            when = f"in {days:.0f} days, on {format_time(self.not_after)}"
            return f"The client certificate expires {when}. {RENEW}"
        return self.invalid_because(now)


def certificates_as_pem(certificates: Sequence[x509.Certificate]) -> str:
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)


def key_as_pem(key: PrivateKeyTypes, password: bytes | None) -> bytes:
    protection = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, protection)


def make_identity(subject: str, password: bytes | None, self_signed_days: int | None) -> tuple[bytes, bytes]:
    """A new key, with a self-signed certificate or else a signing request, both as PEM."""
    name = _parse_subject(subject)
    key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
    builder: x509.CertificateBuilder | x509.CertificateSigningRequestBuilder
    if self_signed_days:
        builder = _self_signed(name, key.public_key(), self_signed_days)
    else:
        builder = x509.CertificateSigningRequestBuilder(name)
    signed = (
        builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_SIGNING_ONLY, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return key_as_pem(key, password), signed.public_bytes(Encoding.PEM)


def _self_signed(name: x509.Name, key: rsa.RSAPublicKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key,
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),  # the platform's clock may be behind ours
        not_valid_after=now + timedelta(days=days),
    )
    return builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key), critical=False)


def _parse_subject(text: str) -> x509.Name:
    # People type "cn = a, o = b", and RFC 4514 takes only "CN=a,O=b".
    attribute = re.compile(r"(^|(?<!\\),)\s*(\w+)\s*=\s*")
    strict = attribute.sub(lambda match: f"{match[1]}{match[2].upper()}=", text.strip())
    try:
        if subject := x509.Name.from_rfc4514_string(strict, _NAME_ALIASES):
            return subject
    except ValueError:
        pass
    raise InputError(f"{quoted(text)} is not a distinguished name like 'CN=plant-north,O=Example Ltd,C=GB'.")
