"""Writes status rows as the CSV file that the platform imports."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from connector.model.requests import StatusRow
from connector.model.times import Instant, format_time
from connector.remote.settings import PlatformSettings
from connector.results.csv_format import CsvWriter
from connector.results.lines import first_lacking
from connector.results.names import file_name, with_patterns_for_parts
from connector.results.table import Column, Kind

ROW_LIMIT = 500
SIZE_LIMIT = 256 * 1024
# CSV readers commonly refuse a field of over 128 KiB.
NAMES_LIMIT = 100_000

_KINDS = {"ExecutionDateTime": Kind.TIMESTAMPTZ, "Timestamp": Kind.TIMESTAMPTZ, "RowCount": Kind.INTEGER}


def build_status_file(settings: PlatformSettings, rows: Sequence[StatusRow]) -> tuple[str, bytes, int]:
    """A new name, the bytes of as many rows as fit, and the number of the last of them.

    The first row always goes, however large: nothing else could tell the platform.
    """
    form = settings.file_format
    writer = _StatusWriter(settings)
    size_limit = min(SIZE_LIMIT, form.max_file_size or SIZE_LIMIT)
    body = bytearray(writer.header)
    last = None
    rows = rows[: form.max_file_rows]
    for row, line in zip(rows, writer.lines(rows), strict=True):
        too_large_alone = form.max_file_size and len(writer.header) + len(line) > form.max_file_size
        if too_large_alone or len(row.result_files) > NAMES_LIMIT:
            [line] = writer.lines([replace(row, result_files=with_patterns_for_parts(row.result_files))])
        if last and len(body) + len(line) > size_limit:
            break
        body += line
        last = row
    assert last
    # The time and row number sort the names in the order of sending, for importers that list a folder.
    stem = f"status_{Instant.at(rows[0].at).compact}_{rows[0].number:012}"
    return file_name(stem, os.urandom(16).hex(), ".csv"), bytes(body), last.number


class _StatusWriter:
    """Writes rows in the platform's columns and dialect."""

    def __init__(self, settings: PlatformSettings) -> None:
        self._settings = settings
        self._encoding = settings.file_format.dialect.encoding
        columns = [Column(name, _KINDS.get(ours)) for ours, name in settings.status_columns.items()]
        self._csv = CsvWriter(columns, settings.file_format.dialect)
        self.header = self._csv.header()

    def lines(self, rows: Sequence[StatusRow]) -> list[bytes]:
        written = self._csv.lines([self._values(row) for row in rows])
        return [written.data[start:end] for start, end in pairwise(written.boundaries())]

    def _values(self, row: StatusRow) -> list[object]:
        values = {
            "RequestId": self._writable(row.request_id),
            "ConnectorName": self._settings.connector_name,
            "ExecutionDateTime": row.execution_time or None,
            "Status": self._settings.statuses[row.status],
            "Message": self._writable(row.message) or None,
            "Timestamp": format_time(row.at, "milliseconds"),
            "ResultFile": row.result_files or None,
            "RowCount": row.row_count,
        }
        return [values[ours] for ours in self._settings.status_columns]

    def _writable(self, text: str) -> str:
        """A status must go even if the encoding lacks one of its characters."""
        if not first_lacking(text, self._encoding):
            return text
        return "".join("?" if first_lacking(character, self._encoding) else character for character in text)
