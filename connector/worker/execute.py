"""Runs one attempt, from the source to the spool."""

import errno

from connector.model.attempts import Attempt
from connector.model.errors import ConnectorError
from connector.model.failures import Failure, trouble_of
from connector.model.results import Result
from connector.results.spool import Spool, require_room
from connector.sources.base import Source, SourceSettings
from connector.sources.registry import open_source
from connector.support.secrets import redact
from connector.worker.extract import extract, save_answer


class Executor:
    """Keeps sources open between attempts."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._sources: dict[str, Source] = {}
        self._in_use: Source | None = None

    def run(self, attempt: Attempt) -> Result | Failure:
        try:
            return self._run(attempt)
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

    def _run(self, attempt: Attempt) -> Result:
        if attempt.answer:
            if attempt.source:
                self._open(attempt.source).test()
            return save_answer(attempt, self._spool, lambda rows, size: None)
        assert attempt.source
        require_room(self._spool.folder)
        source = self._open(attempt.source)
        source.connect()
        return extract(source, attempt, self._spool, lambda rows, size: None)


def as_failure(error: Exception) -> Failure:
    if isinstance(error, ConnectorError):
        message = str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        message = f"the disk is full ({error.strerror}). Free some space, or ask for fewer rows."
    elif isinstance(error, UnicodeError):
        message = f"the source gave text that isn't valid Unicode ({getattr(error, 'reason', error)})."
    else:
        message = f"{type(error).__name__}: {error}"
    return Failure(trouble_of(error), redact(message)[:4000])
