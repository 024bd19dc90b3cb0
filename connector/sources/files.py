"""A folder whose files are sent as they are."""

import glob
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from connector.model.errors import InputError, quoted
from connector.model.parameters import Parameter, as_text
from connector.model.templates import PLACEHOLDER, with_declared_names
from connector.sources.base import Extraction, Files, Source, SourceError, SourceSettings
from connector.support.keys import Key, duration

_WATCH_SECONDS = 2.0


def _leaves_folder(pattern: str) -> bool:
    return pattern.startswith("/") or ".." in pattern.split("/")


class FilesSource(Source):
    sends_files = True
    source_keys = (Key("folder", Path, "Name the folder to read.", required=True),)
    query_keys = (
        Key("pattern", str, "Which files to send, like *.csv or {day}/**/*.xml.", required=True),
        Key("settle", duration(0), "How long a file must be unchanged before it is sent.", "10s"),
    )

    @classmethod
    def prepare(
        cls, settings: SourceSettings, options: Mapping[str, Any], parameters: Collection[Parameter]
    ) -> Any:
        if _leaves_folder(options["pattern"]):
            raise InputError(
                "pattern: it must stay inside the source's folder, with no leading / and no '..'."
            )
        if any("**" in part and part != "**" for part in options["pattern"].split("/")):
            raise InputError("pattern: ** stands for any folders, so it goes between slashes, like **/*.csv.")
        if any(parameter.type.is_list or parameter.type.optional for parameter in parameters):
            raise InputError("pattern: it can't take a list or an optional parameter. Use a default.")
        return {**options, "pattern": with_declared_names("pattern", options["pattern"], parameters)}

    def test(self) -> None:
        try:
            os.scandir(self.settings.options["folder"]).close()
        except OSError as error:
            raise SourceError(
                f"the folder {error.filename} can't be read: {error.strerror}. Check that it is mounted, "
                "and that the agent's user may read it."
            ) from None

    @contextmanager
    def read(self, extraction: Extraction) -> Iterator[Files]:
        self.test()
        pattern = PLACEHOLDER.sub(
            lambda name: _as_pattern(extraction.values[name[1]]), extraction.plan["pattern"]
        )
        if _leaves_folder(pattern):
            raise SourceError("the parameters would lead out of the source's folder.")
        yield Files(self._settled(pattern, extraction.plan["settle"]))

    def _matches(self, pattern: str) -> dict[str, Path]:
        """By their real names, so that a link doesn't make one file into two."""
        folder, found = self.settings.options["folder"].resolve(), {}
        wants_hidden = "/." in f"/{pattern}"  # otherwise they are taken to be a writer's unfinished files
        for match in folder.glob(f"{pattern}/*" if pattern.endswith("**") else pattern):
            path, hidden = Path(os.path.realpath(match)), "/." in f"/{match.relative_to(folder)}"
            if path.is_relative_to(folder) and path.is_file() and (wants_hidden or not hidden):
                found[str(path.relative_to(folder))] = path
        return dict(sorted(found.items()))

    def _settled(self, pattern: str, settle: float) -> Iterator[tuple[str, Path]]:
        for name, path in self._matches(pattern).items():
            with suppress(FileNotFoundError):
                if not settle or _has_settled(path, settle):
                    yield name, path


def _has_settled(path: Path, settle: float) -> bool:
    status, now = path.stat(), time.time()
    if now - min(status.st_mtime, status.st_ctime) < settle:  # a writer's clock may be ahead
        return False
    # A copy can bear an old time while it is still being written, so a fresh one is watched for a moment.
    time.sleep(max(0, min(settle, _WATCH_SECONDS) - abs(now - status.st_ctime)))
    return path.stat().st_ctime_ns == status.st_ctime_ns


def _as_pattern(value: Any) -> str:
    text = as_text(value)
    if not text or text.startswith(".") or "/" in text or "\\" in text:
        raise SourceError(
            f"the value {quoted(text)} can't be in a file name: it is empty, hidden or has a slash."
        )
    return glob.escape(text)
