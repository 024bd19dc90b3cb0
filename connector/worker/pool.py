"""Starts, reuses, stops and retires worker processes."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from connector.model.attempts import Attempt
from connector.model.failures import Failure, Trouble
from connector.model.results import Result
from connector.worker.channel import Channel

IDLE_SECONDS = 30.0
_KILL_AFTER = 3.0

Ending = Result | Failure


class Workers(Protocol):
    def start(self, attempt: Attempt) -> None: ...

    def stop(self, run: str) -> None:
        """Asks for a run to end. Its ending still comes through `collect`."""

    def collect(self) -> list[tuple[str, Ending]]:
        """The runs that have ended since the last call."""


class _Worker:
    def __init__(self, spool: Path) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # A fresh program in its own session: it holds no lock of ours, and misses our signals.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "connector.worker.worker", str(theirs.fileno()), spool],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        ours.settimeout(30)  # so that a frozen worker can't freeze the agent
        self.channel = Channel(ours)
        self.run: str | None = None
        self.idle_since = time.monotonic()
        self.kill_at: float | None = None

    def ask_to_end(self) -> None:
        if self.kill_at is None:
            self.kill_at = time.monotonic() + _KILL_AFTER
            with suppress(OSError):
                self.channel.socket.shutdown(socket.SHUT_WR)

    def next_deadline(self) -> float:
        return self.kill_at or (float("inf") if self.run else self.idle_since + IDLE_SECONDS)

    def bury(self) -> str:
        """Ends the process and any children that it made, and says how it died."""
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.channel.close()
        try:
            code = self.process.wait(1)
        except subprocess.TimeoutExpired:  # stuck in the kernel, as on a dead network mount
            return "stopped answering"
        if code == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory"
        return f"crashed with signal {-code}" if code < 0 else f"exited with code {code}"


class WorkerPool:
    """Used by one thread. Only `wake` may be called from others."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._workers: list[_Worker] = []
        self._ended: list[tuple[str, Ending]] = []
        self._bell_in, self._bell_out = os.pipe()
        os.set_blocking(self._bell_out, False)

    def start(self, attempt: Attempt) -> None:
        try:
            worker = next((w for w in self._workers if not (w.run or w.kill_at)), None)
            if worker is None:
                self._workers.append(worker := _Worker(self._spool))
        except OSError as error:
            self._ended.append(
                (attempt.key, Failure(Trouble.PASSING, f"no worker could start: {error.strerror}."))
            )
            return
        worker.run = attempt.key
        try:
            worker.channel.send(attempt)
        except OSError:
            worker.ask_to_end()

    def stop(self, run: str) -> None:
        for worker in self._workers:
            if worker.run == run:
                worker.ask_to_end()

    def _readable(self, seconds: float, *others: int) -> set[int]:
        poll = select.poll()
        for descriptor in (*others, *(worker.channel.socket.fileno() for worker in self._workers)):
            poll.register(descriptor, select.POLLIN)
        return {descriptor for descriptor, _ in poll.poll(max(seconds, 0) * 1000)}

    def collect(self) -> list[tuple[str, Ending]]:
        readable, now = self._readable(0), time.monotonic()
        for worker in list(self._workers):
            spoke = worker.channel.socket.fileno() in readable
            if spoke and worker.run and (ending := worker.channel.receive()):
                self._ended.append((worker.run, ending))
                worker.run, worker.idle_since = None, now
            elif spoke or (worker.kill_at and now >= worker.kill_at):
                self._workers.remove(worker)
                death = worker.bury()
                if worker.run:
                    self._ended.append((worker.run, Failure(Trouble.PASSING, f"the worker process {death}.")))
            elif now >= worker.next_deadline():
                worker.ask_to_end()
        ended, self._ended = self._ended, []
        return ended

    def wait(self, seconds: float) -> None:
        """Until a worker needs attention, `wake` is called, or the time is up."""
        deadline = min((worker.next_deadline() for worker in self._workers), default=float("inf"))
        seconds = 0 if self._ended else min(seconds, deadline - time.monotonic())
        if self._bell_in in self._readable(seconds, self._bell_in):
            os.read(self._bell_in, 65536)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell_out, b".")

    def close(self) -> None:
        for worker in self._workers:
            worker.ask_to_end()
        while self._workers:
            self.wait(_KILL_AFTER)
            self.collect()
