"""The status file."""

from dataclasses import replace

from connector.config.load import load_platform
from connector.model.requests import Status, StatusRow
from connector.remote.status_file import build_status_file
from connector.results.names import part_names
from tests.support.site import parse_csv

HEADER = b"RequestId,ConnectorName,ExecutionDateTime,Status,Message,Timestamp,ResultFile,RowCount\n"
ROW = StatusRow(
    number=1,
    request_id="7",
    execution_time="",
    status=Status.ACCEPTED,
    message="",
    at=0.25,
    result_files="",
    row_count=None,
)


def built(desk, rows):
    """The bytes, and the number of the last row in them."""
    return build_status_file(load_platform(desk.folder), rows)[1:]


def numbered(count, **changes):
    return [replace(ROW, number=n, request_id=str(n), **changes) for n in range(1, count + 1)]


def test_empty_fields_have_no_quotes(desk):
    assert built(desk, [ROW]) == (HEADER + b"7,connector,,Accepted,,1970-01-01T00:00:00.250Z,,\n", 1)


def test_status_files_keep_within_their_own_limit(desk):
    body, last = built(desk, numbered(500, message="é" * 1000))
    assert 250_000 < len(body) <= 256 * 1024 and parse_csv(body)[-1][0] == str(last)


def test_status_files_keep_within_the_platforms_limits_but_hold_one_row(desk):
    desk.platform(max_file_rows=3)
    assert built(desk, numbered(9))[1] == 3
    desk.platform(max_file_size="200B")
    assert built(desk, numbered(9))[1] == 2
    assert built(desk, numbered(9, message="x" * 300))[1] == 1


def test_status_files_follow_the_dialect_whatever_their_characters(desk):
    desk.platform(csv__delimiter=";", csv__timestamp="dd.MM.yyyy HH:mm:ss", csv__line_end="crlf")
    desk.platform(csv__encoding="latin1", csv__header="no", csv__null="-", csv__decimal=",")
    row = replace(
        ROW, request_id="1.5", execution_time="2026-03-04T09:30:00.5Z", message="é; 東", row_count=0
    )
    expected = '1.5;connector;04.03.2026 09:30:00;Accepted;"é; ?";01.01.1970 00:00:00;-;0\r\n'
    assert built(desk, [row])[0] == expected.encode("latin-1")


def test_names_that_outgrow_the_row_become_a_pattern(desk):
    def result_file(total):
        names = " ".join(["earlier_k.csv", *part_names("x" * 70, "key", ".csv", total)])
        return parse_csv(built(desk, [replace(ROW, result_files=names)])[0])[1][6].split()

    assert len(result_file(1000)) == 1001
    assert result_file(1200) == ["earlier_k.csv", "x" * 70 + "_part*of1200_key.csv"]
    desk.platform(max_file_size="1kB")
    assert len(result_file(3)) == 4 and len(result_file(30)) == 2
