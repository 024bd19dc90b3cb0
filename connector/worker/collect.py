"""Copies a folder's new files into the spool."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from connector.model.attempts import Attempt
from connector.model.marks import Mark
from connector.model.results import Result, ResultFile
from connector.results.names import file_name, file_stem
from connector.results.spool import Spool, SpoolWriter
from connector.sources.base import Files, SourceError
from connector.worker.sent import SentSet, token

# All their names must fit into one row of a status file.
FILES_IN_A_RUN = 500


def _version(name: str, file: BinaryIO) -> bytes:
    status = os.fstat(file.fileno())
    return token(name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO | None]:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        yield None
    except OSError as error:
        raise SourceError(f"{path} can't be read: {error.strerror}. Check its owner and mode.") from None
    else:
        with file:
            yield file


def _copy(
    name: str, file: BinaryIO, attempt: Attempt, spool: Spool, key: str, sent: SentSet
) -> ResultFile | None:
    # Remembering the version as well as the content spares reading an unchanged file on every run.
    if (version := _version(name, file)) in sent:
        return None
    with SpoolWriter(spool, key, inline_limit=0) as writer:
        while chunk := file.read(1024 * 1024):
            writer.write(chunk)
        if _version(name, file) != version:  # still being written, so a later run takes it
            return None
        content = token(name, writer.digest)
        sent.add([(version, None), (content, None)])
        if content in sent:
            return None
        extension = "".join(Path(name).suffixes[-2:] if name.endswith(".gz") else Path(name).suffixes[-1:])
        stem = f"{file_stem(attempt)[:60]}_{name.removesuffix(extension)}"
        return ResultFile(
            file_name(stem, os.urandom(16).hex(), extension), "application/octet-stream", writer.save()
        )


def collect_files(found: Files, attempt: Attempt, spool: Spool, sent: SentSet) -> Result:
    files: list[ResultFile] = []
    remark = ""
    for name, path in found.paths:
        if len(files) == FILES_IN_A_RUN:
            remark = " (the most for one run; the next run takes the rest)"
            break
        with _opened(path) as file:
            if file and (copied := _copy(name, file, attempt, spool, f"{attempt.key}.{len(files)}", sent)):
                files.append(copied)
    names = " ".join(file.name for file in files)
    summary = f"{len(files)} files{remark} in {names}" if files else "0 files: nothing is new"
    key = sent.save()
    return Result(files, None, summary, Mark(sent=key) if key else None)
