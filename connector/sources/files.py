"""A folder whose files are sent as they are."""

import glob
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from connector.core.errors import InputError, quoted
from connector.core.parameters import Parameter, as_text
from connector.sources.base import Extraction, Files, Source, SourceError, SourceSettings
from connector.sources.templates import PLACEHOLDER, with_declared_names
from connector.support.keys import Key, duration


def _leaves_folder(pattern: str) -> bool:
    return pattern.startswith("/") or ".." in pattern.split("/")


class FilesSource(Source):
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

    def _settled(self, pattern: str, settle: float) -> Iterator[tuple[str, Path]]:
        folder = self.settings.options["folder"].resolve()
        # Path.glob would take hidden files too, which is where writers keep unfinished ones.
        for name in sorted(glob.iglob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
            path = Path(os.path.realpath(folder / name))
            try:
                inside = path.is_relative_to(folder) and path.is_file()
                if inside and (not settle or time.time() - path.stat().st_mtime >= settle):
                    yield name, path
            except FileNotFoundError:
                continue


def _as_pattern(value: Any) -> str:
    text = as_text(value)
    if not text or text.startswith(".") or "/" in text or "\\" in text:
        raise SourceError(
            f"the value {quoted(text)} can't be in a file name: it is empty, hidden or has a slash."
        )
    return glob.escape(text)
