"""`connector cert`."""

import os
from pathlib import Path

from connector.config.load import load_platform
from connector.model.errors import ConnectorError
from connector.net.certificates import make_identity
from connector.net.tls import Certificate, load_material
from connector.support.files import create_file
from connector.support.secrets import reveal


def current_certificate(folder: Path) -> Certificate:
    certificate = load_material(load_platform(folder).tls).certificate
    assert certificate
    return certificate


def _give_to_service(path: Path, folder: Path) -> None:
    """A key that root makes must still be readable by the service, which has the folder's group or owner."""
    status = folder.stat()
    if os.geteuid() == 0 and (status.st_uid, status.st_gid) != (0, 0):
        os.chown(path, status.st_uid, status.st_gid)
        path.chmod(0o640 if status.st_uid == 0 else 0o600)


def request_certificate(folder: Path, subject: str, self_signed_days: int | None) -> list[str]:
    """Writes the files, and returns what to tell the operator."""
    files = load_platform(folder).tls
    assert files.certificate
    live = list(dict.fromkeys(filter(None, (files.certificate, files.key))))
    suffix = ".new" if any(path.exists() for path in live) else ""
    certificate_path, key_path = Path(f"{live[0]}{suffix}"), Path(f"{live[-1]}{suffix}")
    request_path = files.certificate.with_suffix(f".csr{suffix}")
    password = (reveal(files.password) or "").encode() or None
    key, public = make_identity(subject, password, self_signed_days)
    contents = {key_path: key}
    public_path = certificate_path if self_signed_days else request_path
    contents[public_path] = public + contents.get(public_path, b"")
    if taken := [path for path in contents if path.exists()]:
        raise ConnectorError(f"{taken[0]} exists from an earlier request. Put it into use, or remove it.")
    for path, content in contents.items():
        create_file(path, content, 0o600 if path == key_path else 0o644)
    _give_to_service(key_path, folder)

    lines = [f"Wrote {path}." for path in contents]
    if not self_signed_days:
        place = "at the top of" if certificate_path == key_path else "as"
        lines.append(
            f"Have your authority sign {request_path}, and save the certificate {place} {certificate_path}."
        )
    if not suffix:
        return [*lines, "Register what `connector cert export` prints with the platform."]
    return [
        *lines,
        "The key in use is untouched. Register this new certificate with the platform:",
        f"  openssl x509 -in {certificate_path}",
        "Then put it into use. A running agent picks it up by itself:",
        *(f"  mv {path}.new {path}" for path in live),
    ]
