"""Writes a query's data into the spool, as the files that will be sent."""

from collections.abc import Callable

from connector.model.attempts import Attempt
from connector.model.results import Result, ResultFile
from connector.results.formats import write_result
from connector.results.names import file_name, file_stem
from connector.results.spool import Spool, SpoolWriter
from connector.results.table import CsvStream, Table

# Told the rows and the bytes so far, about once a batch.
ReportProgress = Callable[[int, int], None]


def save_result(data: Table | CsvStream, attempt: Attempt, spool: Spool, report: ReportProgress) -> Result:
    """The files hold the rows in their order, and each says how many it has."""
    form = attempt.query.format
    name = file_name(file_stem(attempt), attempt.key, form.extension)
    with SpoolWriter(spool, attempt.key) as writer:
        rows = write_result(data, form, writer.write, spool.folder)
        file = ResultFile(name, form.content_type, writer.save(), rows)
    report(rows, file.content.size)
    return Result([file], rows, f"{rows} rows in {name}")
