"""The status file."""

from connector.config.load import load_platform
from connector.model.jobs import Status, StatusRow
from connector.remote.status_file import build_status_file
from tests.support.site import parse_csv


def test_status_files_keep_within_their_limits(desk):
    rows = [StatusRow(n, str(n), "", Status.REJECTED, "é" * 1000, 0, "", None) for n in range(1, 501)]
    _, body, last = build_status_file(load_platform(desk.folder), rows)
    assert 250_000 < len(body) <= 256 * 1024 and parse_csv(body)[-1][0] == str(last)
    assert body.startswith(
        b"RequestId,ConnectorName,ExecutionDateTime,Status,Message,Timestamp,ResultFile,RowCount\n"
    )
