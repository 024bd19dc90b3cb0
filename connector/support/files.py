"""Files that appear whole or not at all."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from connector.model.errors import InputError


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Writes under a hidden name, then syncs and renames. The next try replaces what a kill left.

    After a takeover, the last try may still be under way. It then fails, and leaves the new one alone.
    """
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)  # emptying it instead would put a hole in the last try's file
    with partial.open("xb") as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not _is_still_at(file, partial):
                raise OSError(errno.EBUSY, "another writer has taken the file over")
        except BaseException:
            if _is_still_at(file, partial):
                partial.unlink(missing_ok=True)
            raise
    try:
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    sync(path.parent)


def _is_still_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def nameless_file() -> BinaryIO:
    """In memory, so that it works with a full disk. Some builds of Python lack the call for that."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("connector"), "w+b")
    return tempfile.TemporaryFile()


def create_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Raises FileExistsError rather than overwrite."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)


def output_file(path: Path | None) -> AbstractContextManager[BinaryIO]:
    """Standard output, a device or pipe as it is, or a file that a failure leaves as it was."""
    if path is None:
        return nullcontext(sys.stdout.buffer)
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} doesn't exist.")
    if path.exists() and not path.is_file():
        return path.open("wb")
    return atomic_file(path.resolve())


def start_syncing(file: BinaryIO, size: int) -> None:
    """Has Linux begin to put the last `size` bytes on disk, so that a later sync has little to wait for."""
    if sys.platform == "linux":
        # The advice drops only pages that are on disk already, so these stay in the cache.
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)
