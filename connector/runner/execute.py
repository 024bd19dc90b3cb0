"""Runs one task, from the source to the spool."""

import errno
from contextlib import closing

from connector.core.errors import ConnectorError
from connector.results.formats import write_result
from connector.results.names import file_name
from connector.results.spool import Result, ResultFile, SpoolWriter, require_room
from connector.results.table import CsvStream, Table
from connector.runner.collect import collect_files
from connector.runner.increments import Increment
from connector.runner.sent import SentSet
from connector.runner.task import Failure, Fault, Task
from connector.sources.base import Extraction, Files, PassingFault, Source, SourceSettings, Unreachable
from connector.sources.registry import open_source
from connector.support.secrets import redact


class Executor:
    """Keeps sources open between tasks."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._in_use: Source | None = None

    def run(self, task: Task) -> Result | Failure:
        try:
            return self._run(task)
        except Exception as error:  # drivers and plug-ins raise what they like, and only this job should fail
            return as_failure(error)
        finally:
            self._in_use = None

    def cancel(self) -> None:
        if source := self._in_use:
            source.cancel()

    def close(self) -> None:
        while self._sources:
            self._sources.popitem()[1].close()

    def _open(self, settings: SourceSettings) -> Source:
        source = self._sources.get(settings.name)
        if source is None or source.settings != settings:
            if source:
                source.close()
            source = self._sources[settings.name] = open_source(settings)
        self._in_use = source
        return source

    def _run(self, task: Task) -> Result:
        if task.answer:
            if task.source:
                self._open(task.source).test()
            return _save(task.answer, task)
        assert task.source
        require_room(task.spool.folder)
        query, source = task.query, self._open(task.source)
        with closing(SentSet(task.spool, task.mark.sent, f"{task.run}.sent")) as sent:
            if query.incremental:
                increment = Increment(query.incremental, task.mark, task.source.timezone)
                return _run_increment(source, task, increment, sent)
            with source.read(
                Extraction(query.plan, task.values, query.timeout, query.format.name == "csv")
            ) as data:
                return collect_files(data, task, sent) if isinstance(data, Files) else _save(data, task)


def _run_increment(source: Source, task: Task, increment: Increment, sent: SentSet) -> Result:
    values = {**task.values, "since": increment.since}
    with source.read(Extraction(task.query.plan, values, task.query.timeout)) as data:
        assert isinstance(data, Table)
        result = _save(increment.new_rows(data, sent), task)
    return Result(result.files, result.rows, result.summary, increment.mark(sent))


def _save(data: Table | CsvStream, task: Task) -> Result:
    form = task.query.format
    name = file_name(task.file_stem, task.run, form.extension)
    with SpoolWriter(task.spool, task.run) as writer:
        rows = write_result(data, form, writer.write, task.spool.folder)
        return Result([ResultFile(name, form.content_type, writer.save())], rows, f"{rows} rows in {name}")


def as_failure(error: Exception) -> Failure:
    fault = Fault.FINAL
    if isinstance(error, Unreachable | PassingFault):
        fault = Fault.UNREACHABLE if isinstance(error, Unreachable) else Fault.PASSING
    if isinstance(error, ConnectorError):
        message = str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        message = f"the disk is full ({error.strerror}). Free some space, or ask for fewer rows."
    elif isinstance(error, UnicodeError):
        message = f"the source gave text that isn't valid Unicode ({getattr(error, 'reason', error)})."
    else:
        message = f"{type(error).__name__}: {error}"
    return Failure(fault, redact(message)[:4000])
