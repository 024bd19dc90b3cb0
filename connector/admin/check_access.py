"""Whether the service's user can use its files, and other users can't."""

import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from connector.admin.findings import Finding, Level, attempt
from connector.admin.init import SERVICE_USER
from connector.admin.operations import has_journal, open_journal
from connector.config.items import FOLDERS, Configuration
from connector.journal.folder import user_name
from connector.model.units import format_size
from connector.results.spool import JOURNAL_RESERVE
from connector.sources.sql.address import parse_address
from connector.support.secrets import Secret, is_reference

_READ, _WRITE, _ENTER = 4, 2, 1


def _service_user(config: Configuration) -> int:
    """Run as root, the check speaks for the user that the service will run as."""
    if os.geteuid() != 0:
        return os.geteuid()
    with suppress(OSError):
        return config.agent.state_dir.stat().st_uid
    with suppress(KeyError):
        user = pwd.getpwnam(SERVICE_USER)
        return user.pw_uid if config.folder.stat().st_gid == user.pw_gid else 0
    return 0


def _may(uid: int, path: Path, wanted: int) -> bool:
    if uid == os.geteuid():
        return os.access(path, wanted)
    groups = []
    with suppress(KeyError):
        groups = os.getgrouplist((user := pwd.getpwuid(uid)).pw_name, user.pw_gid)

    def allows(step: Path, bits: int) -> bool:
        status = step.stat()
        shift = 6 if status.st_uid == uid else 3 if status.st_gid in groups else 0
        return (status.st_mode >> shift) & bits == bits

    return allows(path, wanted) and all(allows(parent, _ENTER) for parent in path.resolve().parents)


def _open_to_all(path: Path) -> bool:
    return bool(path.stat().st_mode & _READ) and all(
        parent.stat().st_mode & _ENTER for parent in path.resolve().parents
    )


def _files_read(config: Configuration) -> list[Path]:
    tls = config.platform.tls
    paths = [config.folder, *config.folder.glob("*.properties"), tls.certificate, tls.key, tls.authority]
    for name in FOLDERS.values():
        paths += [
            *config.folder.glob(name),
            *config.folder.glob(f"{name}/*.properties"),
            *config.folder.glob(f"{name}/*.sql"),
        ]
    for source in config.items.sources.values():
        paths += [value for value in source.options.values() if isinstance(value, Path)]
        if (
            source.type == "sql"
            and (address := parse_address(source.options, with_password=False)).engine == "sqlite"
        ):
            paths.append(Path(address.database))
    return [path for path in dict.fromkeys(paths) if path and os.path.exists(path)]  # noqa: PTH110


def _files_with_secrets(config: Configuration) -> Iterator[Path]:
    platform = config.platform
    if key := platform.tls.key or platform.tls.certificate:
        yield key
    holders = {
        "platform-odata-credentials": [
            platform.tls.password,
            platform.proxy and platform.proxy.password,
            *platform.s3.values(),
        ]
    }
    holders |= {
        f"sources/{source.name}": list(source.options.values()) for source in config.items.sources.values()
    }
    for name, values in holders.items():
        if any(type(value) is Secret and not is_reference(value.text) for value in values):
            yield config.folder / f"{name}.properties"


def check_permissions(config: Configuration) -> Iterator[Finding]:
    uid = _service_user(config)
    user = user_name(uid)
    findings = [
        Finding(
            Level.FAILED,
            "permissions",
            f"{user} can't read {path}. Check its group and mode, and its folders'.",
        )
        for path in _files_read(config)
        if not _may(uid, path, _READ | _ENTER * path.is_dir())
    ]
    findings += [
        Finding(
            Level.NOTE,
            "permissions",
            f"Every user can read {path}, which holds a secret. Run chmod o-r on it.",
        )
        for path in _files_with_secrets(config)
        if os.path.exists(path) and _open_to_all(path)  # noqa: PTH110
    ]
    if (
        isinstance(outbox := config.platform.destination, Path)
        and outbox.is_dir()
        and not _may(uid, outbox, _WRITE)
    ):
        findings.append(
            Finding(Level.FAILED, "permissions", f"{user} can't write in {outbox}. Check its owner and mode.")
        )
    yield from findings or [Finding(Level.OK, "permissions", f"{user} can read the files.")]


def check_state_folder(config: Configuration) -> Finding:
    folder, platform = config.agent.state_dir, config.platform

    def open_it() -> None:
        if has_journal(folder):
            with open_journal(folder) as journal:
                journal.require_owner(platform.service_url, platform.connector_name)

    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    free = shutil.disk_usage(nearest).free
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        advice = f"Can't write in {nearest}. Use sudo, or set state_dir to a folder of this user's."
        return Finding(Level.FAILED, "state folder", advice)
    if free < JOURNAL_RESERVE:
        return Finding(
            Level.FAILED, "state folder", f"Only {format_size(free)} is free, so jobs fail. Free some space."
        )
    return attempt("state folder", open_it, f"{folder}, with {format_size(free)} free.", Level.INVALID)
