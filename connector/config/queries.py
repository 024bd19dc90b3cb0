"""queries/NAME.properties."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from connector.config.model import Items
from connector.core.errors import ConfigError, InputError, suggestion
from connector.core.increments import Incremental
from connector.core.parameters import Parameter, ParameterType
from connector.core.units import parse_boolean, parse_count
from connector.remote.settings import HANDLER
from connector.results.formats import Format
from connector.runner.task import Query
from connector.sources.registry import source_type
from connector.sources.sql.statement import Slot, Statement
from connector.support.extras import require_module
from connector.support.keys import Key, choice, duration, matching, names, read_keys, read_one_key
from connector.support.secrets import Secret, is_reference

_SOURCE = Key("source", str, "Name a file in the sources folder.", required=True)
_FILE_NAME = matching(r"([\w.-]|\{(query|id|time)\})+", "letters, digits, . _ - and {query}, {id} or {time}")
QUERY_KEYS = (
    _SOURCE,
    Key("param.", ParameterType.parse, "Declares a parameter and its type."),
    Key("default.", str, "A parameter's value when it is left out.", looked_up_later=True),
    Key("format", choice("csv", "jsonl", "parquet"), "The result's format.", "csv"),
    Key("compression", choice("none", "gzip"), "How it is compressed.", "none"),
    Key("timeout", duration(0.1), "The longest that one attempt may run.", "1h"),
    Key("attempts", parse_count, "How many tries passing faults may use.", "5"),
    Key("retry_delay", duration(0), "The wait before the second attempt, which then doubles.", "10s"),
    Key("max_concurrent", parse_count, "How many runs of this query at once.", "1"),
    Key("handler", HANDLER, "Its file handler; by default result_handler."),
    Key("file_name", _FILE_NAME, "The start of the result's name.", "{query}_{id}_{time}"),
    Key("remote", parse_boolean, "false hides it from the platform.", "true"),
    Key("description", str, "Shown in the catalog.", multiline=True),
    Key("incremental.column", str, "The column that grows, which the SQL compares with >= :since."),
    Key("incremental.key", names, "The columns that identify a row."),
    Key("incremental.start", str, "The first value of :since."),
    Key("incremental.look_back", str, "How far before the position to look again, for late commits."),
)
_SINCE = Parameter("since", ParameterType("text"))


def read_query(name: str, given: Mapping[str, str], items: Items, zone: ZoneInfo, folder: Path) -> Query:
    source = items.source(read_one_key(given, _SOURCE, folder))
    kind = source_type(source.type)
    keys = read_keys(given, [*QUERY_KEYS, *kind.query_keys], folder)
    parameters = _parameters(keys, zone, folder)
    incremental = _incremental(keys, source.type)
    if kind.sends_files and (keys["format"], keys["compression"]) != ("csv", "none"):
        raise InputError("files are sent byte for byte, so format and compression don't apply.")
    if keys["format"] == "parquet":
        require_module("pyarrow", "parquet")
    options = {key.name: keys[key.name] for key in kind.query_keys}
    plan = kind.prepare(source, options, (*parameters, _SINCE) if incremental else parameters)
    if incremental:
        _require_every_row(plan)
    keeps_mark = bool(incremental) or kind.sends_files
    return Query(
        name=name,
        source=source.name,
        plan=plan,
        parameters=parameters,
        format=Format(keys["format"], keys["compression"]),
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


def refuse_references(texts: Iterable[str]) -> None:
    if any(map(is_reference, texts)):
        raise InputError(
            "an incremental query's parameters are saved with its position, so none can be a ${…}."
        )


def _incremental(keys: Mapping[str, Any], source_kind: str) -> Incremental | None:
    parts = {part: keys[f"incremental.{part}"] for part in ("column", "key", "start", "look_back")}
    if not any(parts.values()):
        return None
    if source_kind != "sql":
        raise InputError("incremental.* works only with SQL sources.")
    if missing := [f"incremental.{part}" for part in ("column", "key", "start") if not parts[part]]:
        raise InputError(f"an incremental query also needs {' and '.join(missing)}.")
    if "since" in map(str.lower, keys["param."]):
        raise InputError("param.since: an incremental query is given :since by the agent. Remove this key.")
    refuse_references(keys["default."].values())
    try:
        return Incremental.parse(**parts)
    except InputError as error:
        raise InputError(f"incremental.start or incremental.look_back: {error}") from None


def _require_every_row(statement: Statement) -> None:
    if limits := statement.outer_keywords & {"LIMIT", "FETCH", "TOP"}:
        raise InputError(
            f"sql: leave out {min(limits)}. Rows sent before would fill it, and later ones never go."
        )
    parts = statement.parts
    before = [str(parts[index - 1]) for index, part in enumerate(parts) if part == Slot("since")]
    if not before or any(re.search(r"(?<!<)>\s*$", text) for text in before):
        raise InputError("sql: compare the column with >= :since. With >, a row that ties would be lost.")
