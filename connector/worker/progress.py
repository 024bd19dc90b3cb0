"""How far a worker has got, in memory that it shares with the daemon.

The daemon looks only when it needs to, so a quick job costs it no message and no wake-up. The last
entry also outlives a worker that dies.
"""

import mmap
import struct
from typing import NamedTuple

from connector.model.failures import Phase

_PHASE = struct.Struct("dq")
_COUNTS = struct.Struct("qq")
BOARD_BYTES = _PHASE.size + _COUNTS.size


class Progress(NamedTuple):
    """One reading of a board."""

    phase: Phase
    since: float  # when the phase began, by the monotonic clock, which all processes share
    rows: int
    size: int


class ProgressBoard:
    """The worker writes on it, and the daemon reads it."""

    def __init__(self, descriptor: int = -1) -> None:
        """Without a file's descriptor, no other process sees it."""
        self._memory = mmap.mmap(descriptor, BOARD_BYTES)

    def enter(self, phase: Phase, now: float) -> None:
        self.count(rows=0, size=0)
        self._memory[: _PHASE.size] = _PHASE.pack(now, phase)

    def count(self, rows: int, size: int) -> None:
        self._memory[_PHASE.size :] = _COUNTS.pack(rows, size)

    def read(self) -> Progress:
        since, phase = _PHASE.unpack_from(self._memory)
        rows, size = _COUNTS.unpack_from(self._memory, _PHASE.size)
        return Progress(Phase(phase), since, rows, size)
