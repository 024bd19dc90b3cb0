"""Gzip, as one stream or in pieces whose sizes are known before they are written."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from isal import isal_zlib

Write = Callable[[Any], object]


@contextmanager
def gzipped(write: Write) -> Iterator[Write]:
    compressor = isal_zlib.compressobj(wbits=31)
    yield lambda data: write(compressor.compress(data))
    write(compressor.flush())


class Packing:
    """Turns one file's content into what is stored. This one leaves it as it is."""

    opening = b""
    closing_size = 0

    def pack(self, data: memoryview) -> bytes | memoryview:
        """What would be stored for this piece. It commits to nothing."""
        return data

    def note(self, data: memoryview) -> None:
        """Says that this piece was stored."""

    def closing(self) -> bytes:
        return b""


class GzipPacking(Packing):
    """An ordinary gzip file. Each piece is compressed by itself, so one that is too large can be dropped."""

    opening = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # deflate, with no name and no time
    _LAST_BLOCK = b"\x03\x00"
    _TRAILER = struct.Struct("<II")
    closing_size = len(_LAST_BLOCK) + _TRAILER.size

    def __init__(self) -> None:
        self._checksum = 0
        self._size = 0

    def pack(self, data: memoryview) -> bytes:
        if not data:
            return b""
        compressor = isal_zlib.compressobj(wbits=-15)
        return compressor.compress(data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)

    def note(self, data: memoryview) -> None:
        self._checksum = isal_zlib.crc32(data, self._checksum)
        self._size += len(data)

    def closing(self) -> bytes:
        return self._LAST_BLOCK + self._TRAILER.pack(self._checksum, self._size % 2**32)
