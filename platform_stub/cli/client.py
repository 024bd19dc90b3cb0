"""How commands reach the stub that runs on their data folder."""

import contextlib
import fcntl
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import requests

from platform_stub.errors import StubError
from platform_stub.storage.folder import DataFolder

_WAIT = 30


class Client:
    def __init__(self, address: dict[str, Any]) -> None:
        self.url: str = address["command_url"]
        self.console_url: str = address["console_url"]
        self.session = requests.Session()
        self.session.trust_env = False  # the token must never go through a proxy
        self.session.verify = address["ca_file"]
        self.session.headers["Authorization"] = f"Bearer {address['token']}"

    def send(self, method: str, path: str, **options: Any) -> requests.Response:
        reply = self.session.request(method, self.url + path, timeout=(10, None), **options)
        if not reply.ok:
            is_ours = reply.headers.get("Content-Type", "").startswith("application/json")
            raise StubError(reply.json()["error"]["message"] if is_ours else f"HTTP {reply.status_code}")
        return reply

    def call(self, method: str, path: str, body: object = None) -> Any:
        reply = self.send(method, path, json=body)
        return reply.json() if reply.content else None

    def outcome(self, path: str) -> Any:
        """Waits for a request or a run to end."""
        while not (found := self.call("GET", f"{path}?wait={_WAIT}"))["is_final"]:
            pass
        return found


@contextlib.contextmanager
def connect(data: Path, *, needs_running: bool = False, may_create: bool = False) -> Iterator[Client]:
    """While no stub runs, the JSON API is started just for this command."""
    folder = DataFolder(data)
    with contextlib.ExitStack() as stack:
        if _is_running(folder):
            address = folder.address()
            if not address:
                raise StubError(f"The stub on {folder.root} is starting or busy. Try again in a moment.")
        elif needs_running or not (may_create or folder.database.exists()):
            raise StubError(
                f"No stub is running on {folder.root}. Start one with `platform-stub serve --data {data}`."
            )
        else:
            address = _borrow_api(folder, stack)
        client = Client(address)
        stack.callback(client.session.close)
        try:
            yield client
        except requests.RequestException as error:
            raise StubError(f"Lost the connection to the stub at {client.url}.") from error


def _is_running(folder: DataFolder) -> bool:
    """By the lock, since a killed stub leaves its address behind and the port may be another's by now."""
    try:
        with folder.lock_file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _borrow_api(folder: DataFolder, stack: contextlib.ExitStack) -> dict[str, Any]:
    from platform_stub.platform import Platform
    from platform_stub.server import ServerThread, Settings

    click.echo(f"No stub is running on {folder.root}; working on its saved data.", err=True)
    platform = stack.enter_context(contextlib.closing(Platform(folder.root)))
    server = ServerThread(platform, Settings(run_loops=False))
    stack.callback(server.stop)
    return asdict(server.address)
