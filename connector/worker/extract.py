"""Takes an attempt's data from its source to the spool."""

from contextlib import closing

from connector.model.attempts import Attempt
from connector.model.results import Result
from connector.results.saving import ReportProgress, save_result
from connector.results.spool import Spool
from connector.results.table import Column, Table
from connector.sources.base import Extraction, Files, Source
from connector.worker.collect import collect_files
from connector.worker.increments import Increment
from connector.worker.sent import SentSet


def extract(source: Source, attempt: Attempt, spool: Spool, report: ReportProgress) -> Result:
    query = attempt.query
    with closing(SentSet(spool, attempt.mark.sent, f"{attempt.key}.sent")) as sent:
        if query.incremental:
            increment = Increment(query.incremental, attempt.mark, source.settings.timezone)
            values = {**attempt.values, "since": increment.since}
            with source.read(Extraction(query.plan, values, query.timeout)) as data:
                assert isinstance(data, Table)
                result = save_result(increment.new_rows(data, sent), attempt, spool, report)
            return Result(result.files, result.rows, result.summary, increment.mark(sent))
        extraction = Extraction(query.plan, attempt.values, query.timeout, query.format.name == "csv")
        with source.read(extraction) as data:
            if isinstance(data, Files):
                return collect_files(data, attempt, spool, sent)
            return save_result(data, attempt, spool, report)


def save_answer(attempt: Attempt, spool: Spool, report: ReportProgress) -> Result:
    """For a built-in query."""
    assert attempt.answer
    columns = [Column(name) for name in attempt.answer.columns]
    return save_result(Table(columns, [attempt.answer.rows]), attempt, spool, report)
