"""Log lines for a terminal, for journald, or as JSON."""

import json
import logging
import os
import sys

from connector.model.errors import one_line
from connector.model.times import format_time
from connector.support.secrets import redact

log = logging.getLogger("connector")

_SYSLOG_PRIORITY = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}


def log_job(job_id: str, message: str, level: int = logging.INFO) -> None:
    # Not `log.log`, which searches the stack for a caller that no line shows.
    if log.isEnabledFor(level):
        log.handle(log.makeRecord(log.name, level, "", 0, message, (), None, extra={"request_id": job_id}))


class _Formatter(logging.Formatter):
    """Writes a record with no secret in it. Its layout is `text`, `journal` or `json`."""

    def __init__(self, layout: str) -> None:
        super().__init__()
        self._layout = layout

    def format(self, record: logging.LogRecord) -> str:
        message = one_line(record.getMessage(), 4000)
        trace = redact(self.formatException(record.exc_info)) if record.exc_info else ""
        job_id = getattr(record, "request_id", None)
        time = format_time(record.created, "milliseconds")
        if self._layout == "json":
            fields = {"time": time, "level": record.levelname.lower(), "message": message}
            if job_id:
                fields["request_id"] = job_id
            if trace:
                fields["trace"] = trace
            return json.dumps(fields)
        if job_id:
            message = f"[{one_line(job_id)}] {message}"
        if self._layout == "journal":
            prefix = f"<{_SYSLOG_PRIORITY[record.levelname]}>"
        else:
            prefix = f"{time} {record.levelname:<7} "
        return "\n".join(prefix + line for line in [message, *trace.splitlines()])


def _goes_to_journald() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def start_logging(level: str, style: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    layout = "journal" if style == "text" and _goes_to_journald() else style
    handler.setFormatter(_Formatter(layout))
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # no line shows them
    # Libraries stay quiet at every level: their debug lines show headers and keys.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    log.setLevel(level.upper())
