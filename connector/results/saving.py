"""Writes a query's data into the spool, as the files that will be sent."""

from collections.abc import Callable
from dataclasses import replace

from connector.model.attempts import Attempt
from connector.model.results import Result, ResultFile
from connector.results.formats import write_result
from connector.results.names import file_name, file_stem
from connector.results.spool import Spool, SpoolWriter
from connector.results.table import CsvStream, Raw, Table

# Told the rows and the bytes so far, about once a batch.
ReportProgress = Callable[[int, int], None]


def save_result(
    data: Table | CsvStream | Raw, attempt: Attempt, spool: Spool, report: ReportProgress
) -> Result:
    """The files hold the rows in their order, and each says how many it has."""
    form = attempt.query.format
    content_type = form.content_type
    if isinstance(data, Raw):
        form = replace(form, extension=form.extension or "." + data.extension.lstrip("."))
        if not form.gzipped:
            content_type = data.content_type
    name = file_name(file_stem(attempt), attempt.key, form.ending)
    with SpoolWriter(spool, attempt.key) as writer:
        written = write_result(data, form, writer.write, spool.folder)
        rows = None if isinstance(data, Raw) else written
        file = ResultFile(name, content_type, writer.save(), rows)
    report(written, file.content.size)
    amount = f"{file.content.size} bytes" if rows is None else f"{rows} rows"
    return Result([file], rows, f"{amount} in {name}")
