import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs7,
    pkcs12,
)

from connector.model.errors import ConfigError
from connector.net.certificates import make_identity
from connector.net.http import HttpClient
from connector.net.tls import TlsFiles, load_material
from connector.support.secrets import Secret
from tests.support.web import issue

ROOT = issue("root", authority=True)
MIDDLE = issue("middle", ROOT, authority=True)
CLIENT = issue("client", MIDDLE)
SHUFFLED = [ROOT.certificate, CLIENT.certificate, MIDDLE.certificate]
PASSWORD = "0pen-5esame"
LOCKED = BestAvailableEncryption(PASSWORD.encode())
FILES = {
    "chain.pem": (MIDDLE.pem + CLIENT.pem + ROOT.pem).encode(),
    "windows.pem": (CLIENT.pem + MIDDLE.pem + ROOT.pem).replace("\n", "\r\n").encode("utf-8-sig"),
    "both.pem": (CLIENT.key_pem() + CLIENT.pem + MIDDLE.pem + ROOT.pem).encode(),
    "client.cer": CLIENT.certificate.public_bytes(Encoding.DER),
    "text.p7b": pkcs7.serialize_certificates(SHUFFLED, Encoding.PEM),
    "binary.p7b": pkcs7.serialize_certificates(SHUFFLED, Encoding.DER),
    "pkcs12.jks": pkcs12.serialize_key_and_certificates(
        b"client", CLIENT.key, CLIENT.certificate, [ROOT.certificate, MIDDLE.certificate], LOCKED
    ),
    "key.pem": CLIENT.key_pem().encode(),
    "locked.pem": CLIENT.key_pem(PASSWORD.encode()).encode(),
    "key.der": CLIENT.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()),
    "old.der": CLIENT.key.private_bytes(Encoding.DER, PrivateFormat.TraditionalOpenSSL, NoEncryption()),
    "locked.der": CLIENT.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, LOCKED),
    "other.pem": ROOT.key_pem().encode(),
    "java.p12": b"\xfe\xed\xfe\xed\0\0\0\2\0\0\0\0",
    "java.jceks": b"\xce\xce\xce\xce\0\0\0\2\0\0\0\0",
    "empty": b"",
}


@pytest.fixture
def load(tmp_path):
    def load(password=None, **names):
        for name in filter(None, names.values()):
            (tmp_path / name).write_bytes(FILES[name])
        paths = {part: tmp_path / name for part, name in names.items() if name}
        return load_material(TlsFiles(password=password and Secret(password), **paths))

    return load


@pytest.mark.parametrize(
    ("certificate", "key"),
    [
        ("chain.pem", "key.pem"),
        ("windows.pem", "locked.pem"),
        ("both.pem", None),
        ("text.p7b", "key.der"),
        ("binary.p7b", "locked.der"),
        ("binary.p7b", "old.der"),
        ("pkcs12.jks", None),
    ],
)
def test_every_usual_form_gives_the_same_chain(load, certificate, key):
    material = load(PASSWORD, certificate=certificate, key=key)
    assert material.certificate.chain == CLIENT.pem + MIDDLE.pem + ROOT.pem


def test_a_server_accepts_a_pkcs7_chain_with_a_der_key(tmp_path, web):
    server = web(lambda call: "welcome", tls=True, client_authority=ROOT)
    authorities = x509.load_pem_x509_certificates(server.ca_file.read_bytes())
    (tmp_path / "ca.p7b").write_bytes(pkcs7.serialize_certificates(authorities, Encoding.DER))
    for name in ("binary.p7b", "key.der"):
        (tmp_path / name).write_bytes(FILES[name])
    files = TlsFiles(tmp_path / "binary.p7b", tmp_path / "key.der", authority=tmp_path / "ca.p7b")
    context = load_material(files).context()
    assert HttpClient(lambda: context).get(server.url, {}, 20).body == b'"welcome"'


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"certificate": "java.p12"}, "Java keystore.*keytool -importkeystore -srckeystore .*java.p12"),
        ({"certificate": "chain.pem", "key": "java.jceks"}, "keytool -importkeystore"),
        ({"authority": "java.p12"}, "keytool -list -rfc"),
        ({"authority": "pkcs12.jks"}, "openssl pkcs12 -nokeys"),
        ({"certificate": "client.cer"}, "Set client_key to the file"),
        ({"certificate": "text.p7b"}, "Set client_key to the file"),
        ({"certificate": "client.cer", "key": "pkcs12.jks"}, "Name it in client_certificate"),
        ({"certificate": "client.cer", "key": "locked.der"}, "Set client_key_password"),
        ({"certificate": "client.cer", "key": "locked.der", "password": "n0pe"}, "Check client_key_password"),
        ({"certificate": "pkcs12.jks", "password": "n0pe"}, "Check client_key_password"),
        ({"certificate": "client.cer", "key": "other.pem"}, "doesn't belong to the key"),
        ({"certificate": "empty"}, "holds no certificate"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_its_fix(load, files, advice):
    with pytest.raises(ConfigError, match=advice):
        load(**files)


def test_a_signing_request_is_told_from_a_certificate(tmp_path):
    _, request = make_identity("cn = plant, s = Kent", password=None, self_signed_days=None)
    (tmp_path / "client.csr").write_bytes(request)
    with pytest.raises(ConfigError, match="is a signing request"):
        load_material(TlsFiles(tmp_path / "client.csr"))
