"""Files that appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
    """Writes under a hidden name, then syncs and renames. The next try replaces what a kill left."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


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
