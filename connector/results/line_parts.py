"""Cuts CSV, JSON Lines or text into parts, between rows."""

import sys
from bisect import bisect_right
from collections.abc import Sequence

from connector.model.formats import Format
from connector.results.compression import GzipPacking, Packing
from connector.results.lines import LineBlock, LineFile, in_large_blocks
from connector.results.parts import Parts, too_large


def write_line_parts(file: LineFile, form: Format, parts: Parts) -> None:
    cutter = _Cutter(file.header, form, parts)
    for lines in in_large_blocks(file.blocks) if form.gzipped else file.blocks:
        cutter.add(lines)
    cutter.end_part()


class _Cutter:
    """Fills each part as far as its limits allow, and then begins the next."""

    def __init__(self, header: bytes, form: Format, parts: Parts) -> None:
        self._header = memoryview(header)
        self._parts = parts
        self._most_bytes = form.max_file_size or sys.maxsize
        self._most_rows = form.max_file_rows or sys.maxsize
        self._packing_type = GzipPacking if form.gzipped else Packing
        self._rows_in_all = 0
        self._begin_part()

    def add(self, lines: LineBlock) -> None:
        data = memoryview(lines.data)
        if lines.count <= self._room_for_rows():
            packed = self._packing.pack(data)
            if len(packed) <= self._room():
                self._store(data, packed, lines.count)
                return
        boundaries = lines.boundaries()
        done = 0
        while done < lines.count:
            stored = self._store_some(data, boundaries, done)
            if not stored and not self._rows:
                row = self._packing.pack(data[boundaries[done] : boundaries[done + 1]])
                size = self._parts.size + len(row) + self._packing.closing_size
                raise too_large(self._rows_in_all + 1, size, self._most_bytes)
            if not stored:
                self.end_part()
                self._begin_part()
            done += stored

    def end_part(self) -> None:
        self._parts.write(self._packing.closing())
        if self._parts.size > self._most_bytes:
            raise too_large(None, self._parts.size, self._most_bytes)
        self._parts.keep(self._rows)

    def _begin_part(self) -> None:
        self._packing = self._packing_type()
        self._rows = 0
        self._parts.write(self._packing.opening)
        self._store(self._header, self._packing.pack(self._header), rows=0)

    def _store_some(self, data: memoryview, boundaries: Sequence[int], first: int) -> int:
        """Stores rows from `first` on, and returns how many. That is none only if the part is full."""
        start, room = boundaries[first], self._room()
        count = min(len(boundaries) - 1 - first, self._room_for_rows())
        while count:
            piece = data[start : boundaries[first + count]]
            packed = self._packing.pack(piece)
            if len(packed) <= room:
                self._store(piece, packed, count)
                break
            # Without compression this share is exact. With it, it is a guess for the next try.
            share = len(piece) * room // len(packed)
            likely = bisect_right(boundaries, start + share) - 1 - first
            count = min(count - 1, max(likely, 1))
        return count

    def _store(self, data: memoryview, packed: bytes | memoryview, rows: int) -> None:
        self._parts.write(packed)
        self._packing.note(data)
        self._rows += rows
        self._rows_in_all += rows

    def _room(self) -> int:
        return self._most_bytes - self._parts.size - self._packing.closing_size

    def _room_for_rows(self) -> int:
        return self._most_rows - self._rows
