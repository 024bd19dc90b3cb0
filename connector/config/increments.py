"""A query's incremental.* keys."""

from collections.abc import Iterable, Mapping
from typing import Any

from connector.model.errors import InputError
from connector.model.increments import Incremental
from connector.model.parameters import Parameter, ParameterType
from connector.support.keys import Key, names
from connector.support.secrets import is_reference

INCREMENTAL_KEYS = (
    Key("incremental.column", str, "The column that grows, which the SQL compares with >= :since."),
    Key("incremental.key", names, "The columns that identify a row."),
    Key("incremental.start", str, "The first value of :since."),
    Key("incremental.look_back", str, "How far before the mark to look again, for late commits."),
)
SINCE = Parameter("since", ParameterType("text"))


def refuse_references(texts: Iterable[str]) -> None:
    if any(map(is_reference, texts)):
        raise InputError("an incremental query's parameters are saved with its mark, so none can be a ${…}.")


def read_incremental(keys: Mapping[str, Any]) -> Incremental | None:
    """None for a query that has none of these keys."""
    parts = {part: keys[f"incremental.{part}"] for part in ("column", "key", "start", "look_back")}
    if not any(parts.values()):
        return None
    missing = [f"incremental.{part}" for part in ("column", "key", "start") if not parts[part]]
    if missing:
        raise InputError(f"an incremental query also needs {' and '.join(missing)}.")
    if "since" in map(str.lower, keys["param."]):
        raise InputError("param.since: an incremental query is given :since by the agent. Remove this key.")
    refuse_references(keys["default."].values())
    try:
        return Incremental.parse(**parts)
    except InputError as error:
        raise InputError(f"incremental.start or incremental.look_back: {error}") from None
