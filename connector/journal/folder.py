"""The state folder: its mode, its owner and its lock."""

import fcntl
import os
import pwd
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from connector.model.errors import ConfigError, ConnectorError


def user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            f"state_dir {folder} can't be made private to this user: {error.strerror}. "
            "In connector.properties, set state_dir to a folder of this user's own."
        ) from None


@contextmanager
def as_owner(folder: Path) -> Iterator[None]:
    """Root acts as the folder's owner, so that it leaves no file which the service can't write."""
    status, group = folder.stat(), os.getegid()
    if os.geteuid() != 0 or status.st_uid == 0:
        yield
        return
    os.setegid(status.st_gid)
    os.seteuid(status.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The kernel drops the lock when its holder dies, so there is never a stale one."""
    if folder.is_dir() and (owner := folder.stat().st_uid) != os.geteuid():
        name = user_name(owner)
        raise ConfigError(
            f"state_dir {folder} belongs to {name}. Run this as that user: sudo -u {name} connector …"
        )
    make_folder(folder)
    with (folder / "agent.lock").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.1)  # it may have only just taken the lock
            file.seek(0)
            raise ConnectorError(
                f"Another agent (process id {file.read().strip() or 'unknown'}) is using {folder}. "
                "Stop it first, or give this one its own state_dir and connector_name."
            ) from None
        with suppress(OSError):  # on a full disk the lock still holds
            file.truncate(0)
            os.write(file.fileno(), f"{os.getpid()}\n".encode())
        yield
