"""The data folder: where everything lives, and how a command finds the stub that runs on it."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from connector.support.files import sync
from platform_stub.errors import Conflict, StubError


def write_private(path: Path, content: bytes) -> None:
    """Replaces the file in one step; only its owner can ever read it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.database = self.root / "stub.db"
        self.ca_file = self.root / "ca.pem"
        self.address_file = self.root / "stub.json"
        self.lock_file = self.root / "stub.lock"
        self.keys = self.root / "keys"
        self.files = self.root / "files"
        self.datasets = self.root / "datasets"
        self.scratch = self.root / "scratch"
        # Browsers share cookies between ports, and two stubs mustn't log each other out.
        self.cookie_name = f"stub-{hashlib.sha256(bytes(self.root)).hexdigest()[:8]}"

    def create(self) -> None:
        try:
            for folder in (self.root, self.keys, self.files, self.datasets, self.scratch):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StubError(f"Can't use {self.root} as the data folder: {error.strerror}.") from None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps a second stub out, and clears away what a killed one left half written."""
        with self.lock_file.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                process = self.address().get("pid", "unknown")
                raise Conflict(
                    f"A stub already runs on {self.root} (process {process}). "
                    "Stop it, or choose another --data."
                ) from None
            for leftover in (self.address_file, *self.scratch.iterdir()):
                leftover.unlink(missing_ok=True)
            try:
                yield
            finally:
                self.address_file.unlink(missing_ok=True)

    def publish(self, address: dict[str, Any]) -> None:
        write_private(self.address_file, json.dumps(address, indent=2).encode())

    def address(self) -> dict[str, Any]:
        """What the last stub published; empty after a clean stop."""
        try:
            return dict(json.loads(self.address_file.read_bytes()))
        except FileNotFoundError:
            return {}
