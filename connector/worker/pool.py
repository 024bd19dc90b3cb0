"""Starts, reuses, stops and retires worker processes."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path

from connector.model.failures import Failure, Phase, Trouble
from connector.support.files import nameless_file
from connector.worker.assignments import Assignment, Stop
from connector.worker.channel import Channel
from connector.worker.progress import BOARD_BYTES, ProgressBoard

IDLE_SECONDS = 30.0
_KILL_AFTER = 3.0
# -P keeps the working directory off the import path.
_COMMAND = (sys.executable, "-P", "-m", "connector.worker.process")


class _Worker:
    """The daemon's end of one process."""

    def __init__(self, spool: Path) -> None:
        ours, theirs = socket.socketpair()
        # Closing this stops a worker that is busy, and so isn't reading its socket.
        self._lifeline, their_lifeline = socket.socketpair()
        with theirs, their_lifeline, nameless_file() as shared:
            shared.truncate(BOARD_BYTES)
            self.board = ProgressBoard(shared.fileno())
            descriptors = [theirs.fileno(), their_lifeline.fileno(), shared.fileno()]
            # A fresh program in its own session: it holds no lock of ours, and misses our signals.
            self.process = subprocess.Popen(
                [*_COMMAND, *map(str, descriptors), spool],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        ours.settimeout(30)  # so that a frozen worker can't freeze the agent
        self.channel = Channel(ours)
        self.assignment: Assignment | None = None
        self.idle_since = time.monotonic()
        self.kill_at: float | None = None

    @property
    def is_free(self) -> bool:
        return self.assignment is None and self.kill_at is None

    def ask_to_end(self) -> None:
        if self.kill_at is None:
            self.kill_at = time.monotonic() + _KILL_AFTER
            self._lifeline.close()
            with suppress(OSError):
                self.channel.socket.shutdown(socket.SHUT_WR)

    def next_deadline(self) -> float:
        """When it is to be killed or retired."""
        if self.kill_at:
            return self.kill_at
        return float("inf") if self.assignment else self.idle_since + IDLE_SECONDS

    def bury(self) -> str:
        """Ends the process and any children that it made, and says how it died."""
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.channel.close()
        self._lifeline.close()
        try:
            code = self.process.wait(1)
        except subprocess.TimeoutExpired:  # stuck in the kernel, as on a dead network mount
            return "stopped answering"
        if code == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory"
        return f"crashed with signal {-code}" if code < 0 else f"exited with code {code}"


class WorkerPool:
    """`Workers` that are processes. It is used by one thread, but any may call `wake` and `busy`."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._workers: list[_Worker] = []
        self._ended: list[Assignment] = []
        self._found_readable: set[int] = set()  # by the last `wait`, which spares `collect` a look
        self._bell_in, self._bell_out = os.pipe()
        os.set_blocking(self._bell_out, False)
        # Not in `close`, after which other threads may still call `wake`.
        for descriptor in (self._bell_in, self._bell_out):
            weakref.finalize(self, os.close, descriptor).atexit = False

    def start(self, assignment: Assignment) -> None:
        try:
            worker = self._free_worker()
        except OSError as error:
            message = f"no worker could start: {error.strerror}. Check the host's memory and process limits."
            assignment.board = ProgressBoard()
            assignment.report = Failure(Trouble.HOST, message, Phase.STARTING)
            self._ended.append(assignment)
            return
        worker.board.enter(Phase.STARTING, time.monotonic())
        assignment.board = worker.board
        worker.assignment = assignment
        try:
            worker.channel.send(assignment.work)
        except OSError:
            worker.ask_to_end()

    def _free_worker(self) -> _Worker:
        for worker in self._workers:
            if worker.is_free:
                return worker
        self._workers.append(_Worker(self._spool))
        return self._workers[-1]

    def busy(self) -> list[Assignment]:
        assignments = [worker.assignment for worker in list(self._workers)]
        return [assignment for assignment in assignments if assignment] + self._ended

    def stop(self, assignment: Assignment, reason: Stop) -> None:
        assignment.stopping = reason
        for worker in self._workers:
            if worker.assignment is assignment:
                worker.ask_to_end()

    def _readable(self, seconds: float, *others: int) -> set[int]:
        poll = select.poll()
        for descriptor in (*others, *(worker.channel.socket.fileno() for worker in self._workers)):
            poll.register(descriptor, select.POLLIN)
        return {descriptor for descriptor, _ in poll.poll(max(seconds, 0) * 1000)}

    def collect(self) -> list[Assignment]:
        readable, self._found_readable = self._found_readable or self._readable(0), set()
        now = time.monotonic()
        for worker in list(self._workers):
            spoke = worker.channel.socket.fileno() in readable
            if spoke and worker.assignment and (report := worker.channel.receive()):
                worker.assignment.report = report
                self._ended.append(worker.assignment)
                worker.assignment, worker.idle_since = None, now
            elif spoke or (worker.kill_at and now >= worker.kill_at):
                self._remove(worker)
            elif now >= worker.next_deadline():
                worker.ask_to_end()
        ended, self._ended = self._ended, []
        return ended

    def _remove(self, worker: _Worker) -> None:
        death = worker.bury()
        if worker.assignment:
            phase = worker.board.read().phase
            worker.assignment.report = Failure(Trouble.PASSING, f"the worker process {death}.", phase)
            self._ended.append(worker.assignment)
        self._workers.remove(worker)

    def wait(self, seconds: float) -> None:
        """Until a worker needs attention, `wake` is called, or the time is up."""
        deadline = min((worker.next_deadline() for worker in self._workers), default=float("inf"))
        seconds = 0 if self._ended else min(seconds, deadline - time.monotonic())
        readable = self._readable(seconds, self._bell_in)
        self._found_readable = readable - {self._bell_in}
        if self._bell_in in readable:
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
