"""Writes status rows as the CSV file that the platform imports."""

import csv
import io
import os
from collections.abc import Sequence

from connector.model.jobs import StatusRow
from connector.model.times import Instant, format_time
from connector.remote.settings import PlatformSettings
from connector.results.names import file_name

ROW_LIMIT = 500
SIZE_LIMIT = 256 * 1024


def build_status_file(settings: PlatformSettings, rows: Sequence[StatusRow]) -> tuple[str, bytes, int]:
    """A new name, the bytes of as many rows as fit, and the number of the last of them."""
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\n")

    def encoded(fields: Sequence[object]) -> bytes:
        line.seek(0)
        line.truncate()
        writer.writerow(fields)
        return line.getvalue().encode()

    body, last = bytearray(encoded(list(settings.status_columns.values()))), 0
    for row in rows:
        values = {
            "RequestId": row.request_id,
            "ConnectorName": settings.connector_name,
            "ExecutionDateTime": row.execution_time,
            "Status": settings.statuses[row.status],
            "Message": row.message,
            "Timestamp": format_time(row.at, "milliseconds"),
            "ResultFile": row.result_files,
            "RowCount": row.row_count,
        }
        data = encoded([values[column] for column in settings.status_columns])
        if last and len(body) + len(data) > SIZE_LIMIT:
            break
        body += data
        last = row.number
    # The time and row number sort the names in the order of sending, for importers that list a folder.
    stem = f"status_{Instant.at(rows[0].at).compact}_{rows[0].number:012}"
    return file_name(stem, os.urandom(16).hex(), ".csv"), bytes(body), last
