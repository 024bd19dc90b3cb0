"""queries/NAME.properties."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from connector.config.increments import INCREMENTAL_KEYS, SINCE, read_incremental
from connector.config.items import Items
from connector.model.errors import ConfigError, InputError, quoted, suggestion
from connector.model.formats import Format
from connector.model.parameters import Parameter, ParameterType
from connector.model.queries import Query
from connector.model.units import parse_boolean, parse_count
from connector.remote.settings import HANDLER
from connector.sources.registry import require_portable, source_type
from connector.support.extras import require_module
from connector.support.keys import Key, choice, duration, matching, read_keys, read_one_key
from connector.support.secrets import Secret, is_reference


def _extension(text: str) -> str:
    if not re.fullmatch(r"\.?[A-Za-z0-9][A-Za-z0-9_-]{0,14}", text):
        raise InputError(f"{quoted(text)} is not an ending like xml or .dat, of up to 15 letters and digits.")
    return "." + text.removeprefix(".")


_SOURCE = Key("source", str, "Name a file in the sources folder.", required=True)
_FILE_NAME = matching(r"([\w.-]|\{(query|id|time)\})+", "letters, digits, . _ - and {query}, {id} or {time}")
QUERY_KEYS = (
    _SOURCE,
    Key("param.", ParameterType.parse, "Declares a parameter and its type."),
    Key("default.", str, "A parameter's value when it is left out.", looked_up_later=True),
    Key("format", choice("csv", "jsonl", "parquet", "raw"), "The result's format.", "csv"),
    Key("compression", choice("none", "gzip"), "How it is compressed.", "none"),
    Key("extension", _extension, "The ending of the result's name; by default the format's."),
    Key("timeout", duration(0.1), "The longest that one attempt may run.", "1h"),
    Key("attempts", parse_count, "How many tries passing faults may use.", "5"),
    Key("retry_delay", duration(0), "The wait before the second attempt, which then doubles.", "10s"),
    Key("max_concurrent", parse_count, "How many runs of this query at once.", "1"),
    Key("handler", HANDLER, "Its file handler; by default result_handler."),
    Key("file_name", _FILE_NAME, "The start of the result's name.", "{query}_{id}_{time}"),
    Key("remote", parse_boolean, "false hides it from the platform.", "true"),
    Key("description", str, "Shown in the catalog.", multiline=True),
    *INCREMENTAL_KEYS,
)


def read_query(name: str, given: Mapping[str, str], items: Items, zone: ZoneInfo, folder: Path) -> Query:
    source = items.source(read_one_key(given, _SOURCE, folder))
    kind = source_type(source.type)
    keys = read_keys(given, [*QUERY_KEYS, *kind.query_keys], folder)
    parameters = _parameters(keys, zone, folder)
    incremental = read_incremental(keys)
    if kind.sends_files and (keys["format"], keys["compression"]) != ("csv", "none"):
        raise InputError("files are sent byte for byte, so format and compression don't apply.")
    if keys["format"] == "raw" and not kind.gives_raw:
        raise InputError(
            f"format: raw sends a reply as it came, and a source of type {source.type} has none."
        )
    if keys["format"] == "raw" and incremental:
        raise InputError("format: a raw reply isn't read, so incremental.* can't tell which rows are new.")
    if keys["format"] == "parquet":
        require_module("pyarrow", "parquet")
    options = {key.name: keys[key.name] for key in kind.query_keys}
    plan = kind.prepare(source, options, (*parameters, SINCE) if incremental else parameters)
    if incremental:
        kind.require_every_row(plan, incremental.column)
    require_portable(plan, "its plan")
    keeps_mark = bool(incremental) or kind.sends_files
    return Query(
        name=name,
        source=source.name,
        plan=plan,
        parameters=parameters,
        format=Format(keys["format"], keys["compression"], keys["extension"]),
        description=keys["description"] or "",
        incremental=incremental,
        keeps_mark=keeps_mark,
        # Two runs at once would both send what neither has yet marked as sent.
        max_concurrent=1 if keeps_mark else keys["max_concurrent"],
        **{
            key: keys[key] for key in ("timeout", "attempts", "retry_delay", "handler", "file_name", "remote")
        },
    )


def _parameters(keys: Mapping[str, Any], zone: ZoneInfo, folder: Path) -> tuple[Parameter, ...]:
    defaults = {name.lower(): text for name, text in keys["default."].items()}
    parameters, problems = [], []
    for name, kind in keys["param."].items():
        default = defaults.pop(name.lower(), None)
        look_up = Secret(default, folder).reveal if is_reference(default or "") else None
        parameters.append(parameter := Parameter(name, kind, default, look_up))
        if not re.fullmatch(r"[^\W\d]\w*", name):
            problems.append(f"param.{name}: a name is a letter, then letters, digits and _.")
        try:
            if default is not None:
                kind.read(parameter.fallback(), zone)
        except InputError as error:
            problems.append(f"default.{name}: {error}")
    problems += [
        f"default.{name} has no param.{name}.{suggestion(name, keys['param.'])}" for name in defaults
    ]
    if problems:
        raise ConfigError(*problems)
    return tuple(parameters)
